// The commands that the page suggests, each with a button that copies it.

import { element } from "./basics.js";
import { view } from "./view.js";

// Names that no file has yet.
export const outputs = { crop: "", page: "", film: "" };

export const backgroundCode = () =>
  `#${view.setting.background.map((it) => Math.round(255 * it).toString(16).padStart(2, "0")).join("")}`;

// `render` draws on black unless it is told, and the others follow the model.
function backgroundFlag(verb) {
  const code = backgroundCode();
  const isNeeded = view.setting.is_background_given || (verb === "render" && code !== "#000000");
  return isNeeded ? ` --background ${{ "#000000": "black", "#ffffff": "white" }[code] ?? `"${code}"`}` : "";
}

// With no `rest`, the command is hidden.
export function showCommand(id, verb, rest) {
  const command = rest ? `gausplat ${verb} ${view.setting.splats}${backgroundFlag(verb)} ${rest}` : "";
  if (element(id).value === command) return;
  element(id).value = command;
  element(id).parentElement.hidden = !command;
  element(id).nextElementSibling.textContent = "Copy";
}

// Lengths, with as many places as a scene of this size needs.
export const rounded = (lengths, size) => lengths.map((it) => +it.toFixed(Math.min(20, Math.max(0, 4 - Math.floor(Math.log10(size))))));

for (const button of document.querySelectorAll(".command button")) {
  button.onclick = () => {
    // Unlike the clipboard's own interface, this also works on a page that another machine serves.
    button.previousElementSibling.select();
    if (document.execCommand("copy")) button.textContent = "Copied";
    button.focus();
  };
}
