// The button that overrides the system's choice of light or dark.

import { byId, setText } from "./dom.js";

const themes = ["auto", "light", "dark"];
const stored = "muster-theme";

export function offerThemes() {
  const button = byId("theme");
  let theme = localStorage.getItem(stored) ?? "auto";
  const show = () => {
    document.documentElement.dataset.theme = theme;
    setText(button, `Theme: ${theme}`);
  };
  button.addEventListener("click", () => {
    theme = themes[(themes.indexOf(theme) + 1) % themes.length] ?? "auto";
    localStorage.setItem(stored, theme);
    show();
  });
  show();
}
