// An upright box with a slider for each face, and the command that crops to it.

import { cross, dot, element, level, plus, rotated } from "./basics.js";
import { outputs, rounded, showCommand } from "./commands.js";
import { keep, recall, right, slope, view } from "./view.js";

const FACES = ["Left", "Right", "Bottom", "Top", "Front", "Back"];
const STRAYS = 0.01;
const sliders = {};
// Where the sliders count from, how far they reach, and which way is right.
let frame = null;

function addSlider(name, most, step) {
  const label = Object.assign(document.createElement("label"), { textContent: name });
  sliders[name] = Object.assign(document.createElement("input"), { type: "range", min: -most, max: most, step });
  sliders[name].oninput = remember;
  label.append(sliders[name]);
  element("sliders").append(label);
}

const remember = () => keep("box", { frame, values: Object.values(sliders).map((it) => it.value) });

const axesOf = (across) => [across, view.setting.up, cross(view.setting.up, across)];

// Where nearly all of the model's points begin and end along each axis, from `centre`.
const spans = (centre, across) =>
  axesOf(across).map((axis) => {
    const lengths = view.setting.points.map((it) => dot(axis, plus(it, centre, -1))).sort((a, b) => a - b);
    return [STRAYS, 1 - STRAYS].map((share) => lengths[Math.floor(share * lengths.length)] ?? 0);
  });

function start(centre, across, ends) {
  const reach = 1.5 * Math.max(...[ends, spans(centre, across)].flat(2).map(Math.abs), 1e-6);
  frame = { centre, reach, right: across };
  ends.flat().forEach((length, i) => (sliders[FACES[i]].value = Math.sign(length) * Math.sqrt(Math.abs(length) / reach)));
  sliders.Turn.value = 0;
  remember();
}

// It is turned to have the smallest floor, which lines it up with a room's walls.
function startWithAll() {
  const { position } = view.pose;
  const floor = (across) => spans(position, across).reduce((volume, [a, b]) => volume * (b - a), 1);
  const turns = Array.from({ length: 45 }, (_, i) => rotated(level(right(), view.setting.up), view.setting.up, ((i - 22) * Math.PI) / 90));
  const across = turns.map((it) => [floor(it), it]).sort((a, b) => a[0] - b[0])[0][1];
  const ends = spans(position, across);
  const centre = axesOf(across).reduce((sum, axis, i) => plus(sum, axis, (ends[i][0] + ends[i][1]) / 2), position);
  start(centre, across, ends.map(([a, b]) => [0.55 * (a - b), 0.55 * (b - a)]));
}

function startWithView() {
  const centre = plus(view.pose.position, view.pose.forward, view.distance);
  start(centre, level(right(), view.setting.up), Array(3).fill([-0.25 * view.distance, 0.25 * view.distance]));
}

FACES.forEach((name) => addSlider(name, 1, 0.001));
addSlider("Turn", 90, 0.5);
element("crop-all").onclick = startWithAll;
element("crop-view").onclick = startWithView;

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
  const near = 1e-4 * frame.reach;
  const local = ends.map((end) => [right(), view.pose.up, view.pose.forward].map((axis) => dot(axis, plus(end, view.pose.position, -1))));
  if (local.every((end) => end[2] < near)) return "";
  const clipped = (a, b) => (a[2] < near ? plus(a, plus(b, a, -1), (near - a[2]) / (b[2] - a[2])) : a);
  const focal = innerHeight / 2 / slope();
  const pixel = ([x, y, z]) => [innerWidth / 2 + (focal * x) / z, innerHeight / 2 - (focal * y) / z];
  return `M${pixel(clipped(...local))}L${pixel(clipped(local[1], local[0]))}`;
}

// Returns the box as `--crop-box` takes it, or nothing if it is closed. `isHidden` leaves out its edges.
export function showBox(isHidden) {
  element("box").removeAttribute("d");
  if (!element("crop").open) return "";
  if (!frame) startWithAll();
  const axes = axesOf(rotated(frame.right, view.setting.up, (sliders.Turn.value * Math.PI) / 180));
  // A slider's length is its square, so that it is fine near the middle and still reaches the ends of the model.
  const length = ({ value }) => value * Math.abs(value) * frame.reach;
  const ends = [0, 1, 2].map((i) => [0, 1].map((end) => length(sliders[FACES[2 * i + end]])));
  const place = (lengths) => axes.reduce((sum, axis, i) => plus(sum, axis, lengths[i]), frame.centre);
  const lengths = rounded([...place(ends.map(([a, b]) => (a + b) / 2)), ...ends.map(([a, b]) => Math.abs(b - a))], 0.1 * frame.reach);
  const box = [...lengths, ...angles([axes[0], axes[1], cross(axes[0], axes[1])]).map((it) => +it.toFixed(2))].join();
  showCommand("command", "clean", `-o ${outputs.crop} --crop-box=${box}`);
  if (isHidden) return box;

  const corner = (bits) => place(ends.map((pair, i) => pair[(bits >> i) & 1]));
  const edges = [...Array(8).keys()].flatMap((a) => [1, 2, 4].filter((bit) => !(a & bit)).map((bit) => edge([corner(a), corner(a | bit)])));
  element("box").setAttribute("d", edges.join(""));
  return box;
}
