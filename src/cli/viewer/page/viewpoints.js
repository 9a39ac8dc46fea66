// The views that a web page starts at and steps through.

import { element, plus } from "./basics.js";
import { outputs, rounded, showCommand } from "./commands.js";
import { keep, recall, view } from "./view.js";

// Each holds the eye's place and the point that it looks at.
let viewpoints = [];

function change(to) {
  keep("viewpoints", (viewpoints = to));
  element("forget").disabled = to.length === 0;
  element("viewpoints").textContent = to.length ? `Viewpoints: ${to.length}. The page opens at the first.` : "With none, they are chosen for you.";
}

export const restoreViewpoints = () => change(recall("viewpoints") ?? []);

export const showPageCommand = () =>
  showCommand("page-command", "convert", [outputs.page, ...viewpoints.map((it) => `--viewpoint=${it}`)].join(" "));

element("mark").onclick = () => {
  const { position, forward } = view.pose;
  change([...viewpoints, rounded([...position, ...plus(position, forward, view.distance)], view.distance)]);
};
element("forget").onclick = () => change(viewpoints.slice(0, -1));
