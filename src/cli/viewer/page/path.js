// Keyframes, and the smooth path through them in nerfstudio's format, which `render --path` reads.

import { cross, element, plus, unit } from "./basics.js";
import { keep, recall, slope, view } from "./view.js";

const [WIDTH, HEIGHT, FPS] = [1920, 1080, 30];
const FRAMES_BETWEEN = 2 * FPS;
const FILE = "camera-path.json";

// Each holds a position, forward, up and the vertical field of view in degrees.
let keyframes = [];

function change(to) {
  keep("keyframes", (keyframes = to));
  element("undo").disabled = to.length === 0;
  element("save").disabled = to.length < 2;
  const command = `\ngausplat render ${view.setting.splats} --path ${FILE} -o film.mp4`;
  element("keyframes").textContent = `Keyframes: ${to.length}${to.length < 2 ? "" : command}`;
}

export const restorePath = () => change(recall("keyframes") ?? []);

// A Catmull-Rom spline.
function at(time) {
  const first = Math.min(Math.floor(time), keyframes.length - 2);
  const t = time - first;
  const weights = [-t * (1 - t) ** 2, 2 - t * t * (5 - 3 * t), t * (1 + t * (4 - 3 * t)), -t * t * (1 - t)];
  const near = (i) => keyframes[Math.max(0, Math.min(first + i - 1, keyframes.length - 1))];
  return weights.reduce((sum, weight, i) => plus(sum, plus(near(i), near(1), -1), weight / 2), near(1));
}

function frame(numbers) {
  const [position, forward, roughUp] = [0, 3, 6].map((first) => numbers.slice(first, first + 3));
  const [right, back] = [unit(cross(forward, roughUp)), unit(forward).map((value) => -value)];
  const rows = [0, 1, 2].flatMap((i) => [right, cross(back, right), back, position].map((column) => column[i]));
  return { camera_to_world: [...rows, 0, 0, 0, 1], fov: numbers[9], aspect: WIDTH / HEIGHT };
}

element("add").onclick = () => {
  const { position, forward, up } = view.pose;
  change([...keyframes, [...position, ...forward, ...up, (360 / Math.PI) * Math.atan(slope(WIDTH / HEIGHT))]]);
};
element("undo").onclick = () => change(keyframes.slice(0, -1));
element("save").onclick = () => {
  const length = (keyframes.length - 1) * FRAMES_BETWEEN + 1;
  const camera_path = Array.from({ length }, (_, i) => frame(at(i / FRAMES_BETWEEN)));
  const path = { camera_type: "perspective", render_width: WIDTH, render_height: HEIGHT, fps: FPS, seconds: length / FPS, camera_path };
  const href = URL.createObjectURL(new Blob([JSON.stringify(path)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: FILE }).click();
};
