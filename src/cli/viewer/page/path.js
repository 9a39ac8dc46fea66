// Keyframes, and the smooth path through them in nerfstudio's format, which `render --path` reads.

import { cross, dot, element, level, plus, rotated, unit } from "./basics.js";
import { outputs, showCommand } from "./commands.js";
import { keep, recall, right, slope, view } from "./view.js";

const [WIDTH, HEIGHT, FPS] = [1920, 1080, 30];
const FRAMES_BETWEEN = 2 * FPS;
const FILE = "camera-path.json";

// Each holds a pose, the distance of its pivot, and the tangent of half the film's vertical field of view.
let keyframes = [];
// When the preview began, and the view to go back to.
let preview = null;

function change(to) {
  keep("keyframes", (keyframes = to));
  element("undo").disabled = to.length === 0;
  element("save").disabled = element("preview").disabled = to.length < 2;
  element("keyframes").textContent = `Keyframes: ${to.length}`;
}

export const restorePath = () => change(recall("keyframes") ?? []);

const pivot = ({ position, forward, distance }) => plus(position, forward, distance);
const north = () => level(view.setting.home.forward, view.setting.up);

function facing(yaw, pitch, roll) {
  const ahead = rotated(north(), view.setting.up, yaw);
  const side = cross(ahead, view.setting.up);
  const forward = rotated(ahead, side, pitch);
  return { forward, up: rotated(cross(side, forward), forward, roll) };
}

// What is interpolated: a point, how far the camera stands back from it, three angles and the lens. Between
// keyframes that look at one thing the point is that thing, so the camera goes round it and not through.
function knots() {
  let before = null;
  return keyframes.map((key, i) => {
    const shares = (other) => 2 - (2 * Math.hypot(...plus(pivot(key), pivot(other), -1))) / (key.distance + other.distance) / 0.75;
    const arm = key.distance * Math.min(1, Math.max(0, ...[keyframes[i - 1], keyframes[i + 1]].filter(Boolean).map(shares)));
    const ahead = level(key.forward, view.setting.up);
    let yaw = Math.atan2(dot(cross(north(), ahead), view.setting.up), dot(north(), ahead));
    before = yaw -= 2 * Math.PI * Math.round((yaw - (before ?? yaw)) / (2 * Math.PI));
    const pitch = Math.atan2(dot(key.forward, view.setting.up), dot(key.forward, ahead));
    const { up } = facing(yaw, pitch, 0);
    const roll = Math.atan2(dot(cross(up, key.up), key.forward), dot(up, key.up));
    return [...plus(key.position, key.forward, arm), arm, yaw, pitch, roll, Math.log(key.slope)];
  });
}

// A Catmull-Rom spline.
function poseAt(time) {
  const [all, first] = [knots(), Math.min(Math.floor(time), keyframes.length - 2)];
  const t = time - first;
  const weights = [-t * (1 - t) ** 2, 2 - t * t * (5 - 3 * t), t * (1 + t * (4 - 3 * t)), -t * t * (1 - t)];
  const near = (i) => all[Math.max(0, Math.min(first + i - 1, all.length - 1))];
  const [x, y, z, arm, yaw, pitch, roll, lens] = weights.reduce((sum, weight, i) => plus(sum, plus(near(i), near(1), -1), weight / 2), near(1));
  const { forward, up } = facing(yaw, pitch, roll);
  return { position: plus([x, y, z], forward, -arm), forward, up, slopes: [(Math.exp(lens) * WIDTH) / HEIGHT, Math.exp(lens)] };
}

function frame({ position, forward, up, slopes }) {
  const columns = [unit(cross(forward, up)), up, forward.map((value) => -value), position];
  const rows = [0, 1, 2].flatMap((i) => columns.map((column) => column[i]));
  return { camera_to_world: [...rows, 0, 0, 0, 1], fov: (360 / Math.PI) * Math.atan(slopes[1]), aspect: WIDTH / HEIGHT };
}

function endPreview() {
  Object.assign(view, preview.before);
  preview = null;
  element("preview").textContent = "Preview";
}

export function followPath(now) {
  showCommand("film-command", "render", keyframes.length > 1 && `--path ${FILE} -o ${outputs.film}`);
  if (!preview) return;
  const time = (Math.max(0, now - preview.start) * FPS) / FRAMES_BETWEEN / 1000;
  if (time > keyframes.length - 1) endPreview();
  else Object.assign(view, { pose: poseAt(time), camera: null });
}

element("add").onclick = () => {
  const { position, forward } = view.pose;
  // The film takes in all that the window shows.
  const widest = slope() * Math.max(1, innerWidth / innerHeight / (WIDTH / HEIGHT));
  change([...keyframes, { position, forward, up: cross(right(), forward), distance: view.distance, slope: widest }]);
};
element("undo").onclick = () => change(keyframes.slice(0, -1));
element("preview").onclick = () => {
  if (preview) return endPreview();
  preview = { start: performance.now(), before: { pose: view.pose, camera: view.camera } };
  element("preview").textContent = "Stop";
};
element("save").onclick = () => {
  const length = (keyframes.length - 1) * FRAMES_BETWEEN + 1;
  const camera_path = Array.from({ length }, (_, i) => frame(poseAt(i / FRAMES_BETWEEN)));
  const path = { camera_type: "perspective", render_width: WIDTH, render_height: HEIGHT, fps: FPS, seconds: length / FPS, camera_path };
  const href = URL.createObjectURL(new Blob([JSON.stringify(path)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: FILE }).click();
};
