// Copy buttons.

const COPIED_SHOWN_MS = 1500;

/**
 * @param {string} text
 * @param {HTMLElement} button
 * @returns {Promise<boolean>} whether the browser took it
 */
async function copyText(text, button) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served over plain HTTP has no clipboard API.
    const field = Object.assign(document.createElement("textarea"), { value: text });
    button.after(field);
    field.select();
    const copied = document.execCommand("copy");
    field.remove();
    return copied;
  }
}

/**
 * @param {HTMLElement} button
 * @param {() => string} text
 */
function copyOnClick(button, text) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    button.textContent = (await copyText(text(), button)) ? "Copied" : "Not allowed to copy";
    setTimeout(() => (button.textContent = label), COPIED_SHOWN_MS);
  });
  return button;
}
