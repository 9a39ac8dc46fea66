// An upright box with a slider for each face, and the command that crops to it.

import { cross, dot, element, plus, rotated, unit } from "./basics.js";
import { keep, recall, right, slope, view } from "./view.js";

const FACES = ["Left", "Right", "Bottom", "Top", "Front", "Back"];
const sliders = {};
// Where the sliders count from, in what unit, and which way is right.
let frame = null;

function addSlider(name, most, step) {
  const label = Object.assign(document.createElement("label"), { textContent: name });
  sliders[name] = Object.assign(document.createElement("input"), { type: "range", min: -most, max: most, step });
  sliders[name].oninput = remember;
  label.append(sliders[name]);
  element("sliders").append(label);
}

const remember = () => keep("box", { frame, values: Object.values(sliders).map((it) => it.value) });

function start() {
  const centre = plus(view.pose.position, view.pose.forward, view.distance);
  frame = { centre, size: view.distance, right: unit(cross(view.setting.up, cross(right(), view.setting.up))) };
  FACES.forEach((name, i) => (sliders[name].value = i % 2 ? 0.25 : -0.25));
  sliders.Turn.value = 0;
  remember();
}

FACES.forEach((name) => addSlider(name, 1.5, 0.002));
addSlider("Turn", 90, 0.5);
element("sliders").append(Object.assign(document.createElement("button"), { textContent: "Centre on the view", onclick: start }));

export function restoreBox() {
  const kept = recall("box");
  frame = kept?.frame;
  kept?.values.forEach((value, i) => (Object.values(sliders)[i].value = value));
}

// Degrees about x, y and z in turn, for a matrix's columns.
function angles([x, y, z]) {
  const isLocked = Math.abs(x[2]) > 1 - 1e-10;
  const [first, last] = isLocked ? [Math.atan2(-z[1], y[1]), 0] : [Math.atan2(y[2], z[2]), Math.atan2(x[1], x[0])];
  return [first, Math.atan2(-x[2], Math.hypot(x[0], x[1])), last].map((angle) => (angle * 180) / Math.PI);
}

function edge(ends) {
  const near = 1e-3 * frame.size;
  const local = ends.map((end) => [right(), view.pose.up, view.pose.forward].map((axis) => dot(axis, plus(end, view.pose.position, -1))));
  if (local.every((end) => end[2] < near)) return "";
  const clipped = (a, b) => (a[2] < near ? plus(a, plus(b, a, -1), (near - a[2]) / (b[2] - a[2])) : a);
  const focal = innerHeight / 2 / slope();
  const pixel = ([x, y, z]) => [innerWidth / 2 + (focal * x) / z, innerHeight / 2 - (focal * y) / z];
  return `M${pixel(clipped(...local))}L${pixel(clipped(local[1], local[0]))}`;
}

// Returns the box as `--crop-box` takes it, or nothing if it is not shown.
export function showBox(isHidden) {
  if (isHidden || !element("crop").open) {
    element("box").removeAttribute("d");
    return "";
  }
  if (!frame) start();
  const across = rotated(frame.right, view.setting.up, (sliders.Turn.value * Math.PI) / 180);
  const axes = [across, view.setting.up, cross(across, view.setting.up)];
  // The third axis points at the eye, so its sliders run the other way.
  const ends = [0, 1, 2].map((i) => [0, 1].map((end) => sliders[FACES[2 * i + end]].value * frame.size * (i === 2 ? -1 : 1)));
  const place = (lengths) => axes.reduce((sum, axis, i) => plus(sum, axis, lengths[i]), frame.centre);
  const corner = (bits) => place(ends.map((pair, i) => pair[(bits >> i) & 1]));
  const edges = [...Array(8).keys()].flatMap((a) => [1, 2, 4].filter((bit) => !(a & bit)).map((bit) => edge([corner(a), corner(a | bit)])));
  element("box").setAttribute("d", edges.join(""));

  const places = Math.min(20, Math.max(0, 4 - Math.floor(Math.log10(frame.size))));
  const lengths = [...place(ends.map(([a, b]) => (a + b) / 2)), ...ends.map(([a, b]) => Math.abs(b - a))];
  const box = [...lengths.map((it) => +it.toFixed(places)), ...angles(axes).map((it) => +it.toFixed(2))].join();
  const command = `gausplat clean ${view.setting.splats} -o cropped.ply --crop-box=${box}`;
  if (element("command").value !== command) element("command").value = command;
  return box;
}
