// Lints all the JavaScript in the repository: `make lint-js` runs it from the top level.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["bin/", "dist/"] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      "array-callback-return": "error",
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-shadow": "error",
      "no-throw-literal": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["bench/**", "docs/tutorial/**"], languageOptions: { globals: globals.nodeBuiltin } },
  // What the server ships runs in a browser.
  { files: ["rpc/**"], languageOptions: { globals: globals.browser } },
  { files: ["docs/progress/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["docs/**/*.cjs"], languageOptions: { globals: globals.node } },
];
