//! Makes a name that the target chose safe to show.

/// Generic Go functions have long names, but none that a person would read beyond this.
const MAX_CHARS: usize = 512;

/// `name` as one line of plain text of bounded length. Bytes that are not UTF-8, and characters
/// that could steer a terminal or reorder or hide text, become U+FFFD.
pub fn sanitise(name: impl AsRef<[u8]>) -> String {
    let name = name.as_ref();
    let head = String::from_utf8_lossy(&name[..name.len().min((MAX_CHARS + 1) * 4)]);
    let mut chars = head.chars().map(|c| if is_plain(c) { c } else { char::REPLACEMENT_CHARACTER });
    let mut plain: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() {
        plain.push_str("...");
    }
    plain
}

fn is_plain(c: char) -> bool {
    let reorders_or_hides = matches!(
        c,
        '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
    );
    !c.is_control() && !reorders_or_hides
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_unchanged() {
        assert_eq!(sanitise("main.(*Größe[...]).読む·1"), "main.(*Größe[...]).読む·1");
    }

    #[test]
    fn escapes_overrides_and_invalid_bytes_are_replaced() {
        assert_eq!(sanitise("a\x1b[2J\n\u{9b}\u{202e}b"), "a�[2J���b");
        assert_eq!(sanitise(b"a\xff"), "a�");
    }

    #[test]
    fn long_names_are_cut_and_marked() {
        assert_eq!(sanitise("𝄞".repeat(MAX_CHARS)), "𝄞".repeat(MAX_CHARS));
        assert_eq!(sanitise("𝄞".repeat(100_000)), "𝄞".repeat(MAX_CHARS) + "...");
    }
}
