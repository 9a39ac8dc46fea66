// The mouse, fingers and keys.

import { element, plus } from "./basics.js";
import { goTo, move, pan, turn, view, zoom } from "./view.js";

const TURN_A_PIXEL = 0.005;
const FLY = { KeyW: [0, 0, 1], KeyS: [0, 0, -1], KeyD: [1, 0, 0], KeyA: [-1, 0, 0], KeyE: [0, 1, 0], KeyQ: [0, -1, 0] };
const LOOK = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const canvas = element("picture");
const held = new Set();
const pointers = new Map();
let lastCamera = null;
// Someone who reached a control by the keyboard works it with the arrow keys.
let isTabbing = false;

function stepCameras(by) {
  const from = view.camera ?? lastCamera;
  goTo(from === null ? Math.min(by, 0) : from + by);
  lastCamera = view.camera;
}

function reset() {
  goTo(null);
  lastCamera = null;
}

function drag(event) {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const now = [event.clientX, event.clientY];
  const [x, y] = plus(now, before, -1);
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  pointers.set(event.pointerId, now);
  if (x === 0 && y === 0) return;
  if (other) {
    const gap = (from) => Math.hypot(...plus(from, other, -1)) + 1;
    zoom(gap(before) / gap(now));
    pan(x / 2, y / 2);
  } else if (event.buttons > 1 || event.shiftKey) {
    pan(x, y);
  } else {
    const isFlying = [...held].some((code) => code in FLY);
    turn(x * TURN_A_PIXEL, y * TURN_A_PIXEL, isFlying ? 0 : view.distance);
  }
}

export function listen() {
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    document.activeElement?.blur();
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = drag;
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.001)));
  }, { passive: false });

  onkeydown = (event) => {
    isTabbing ||= event.key === "Tab";
    const isForControl = isTabbing && event.code in LOOK && event.target.matches("input, select, textarea");
    if (event.ctrlKey || event.metaKey || event.altKey || isForControl) return;
    if (event.code in FLY || event.code in LOOK || event.code === "KeyR") {
      event.preventDefault();
      if (event.target.matches("select")) event.target.blur();
    }
    held.add(event.code);
    if (event.key === "]") stepCameras(1);
    if (event.key === "[") stepCameras(-1);
    if (event.code === "KeyR") reset();
  };
  addEventListener("pointerdown", () => (isTabbing = false));
  onkeyup = (event) => held.delete(event.code);
  onblur = () => held.clear();
  element("next").onclick = () => stepCameras(1);
  element("previous").onclick = () => stepCameras(-1);
  element("home").onclick = reset;
}

export function fly(seconds) {
  const speed = view.setting.distance * seconds * (held.has("ShiftLeft") || held.has("ShiftRight") ? 2 : 0.5);
  for (const code of held) {
    if (code in FLY) move(...FLY[code].map((part) => part * speed));
    if (code in LOOK) turn(...LOOK[code].map((part) => part * seconds), 0);
  }
}
