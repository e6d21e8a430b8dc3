import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import tsconfig from "./tsconfig.json" with { type: "json" };

export default defineConfig(
  globalIgnores(["target", "fuzz/target", "gmp-probe/tests/live_recordings/use_page.js", ...tsconfig.exclude]),
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["gmp-probe/src/output/html/scripts/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      // The scripts share one scope, and tsc checks their names across files.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      // Names from the target must never become markup.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
  {
    files: ["gmp-probe/tests/page/*.js"],
    // The functions that a test sends to the page use the page's names.
    languageOptions: { globals: { ...globals.node, ...globals.browser, ready: "readonly", timeline: "readonly" } },
  },
);
