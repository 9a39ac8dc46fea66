// Moves a camera, and shows the frames that the server draws for it.

// Several requests at once hide the time that encoding and a tunnel take.
const MOST_IN_FLIGHT = 4;
const STATUS_EVERY_MS = 250;
const RETRY_MS = 1000;
const TURN_A_PIXEL = 0.005;
const FLY = { KeyW: [0, 0, 1], KeyS: [0, 0, -1], KeyD: [1, 0, 0], KeyA: [-1, 0, 0], KeyE: [0, 1, 0], KeyQ: [0, -1, 0] };
const LOOK = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const element = (id) => document.getElementById(id);
const getJson = async (path) => (await fetch(path)).json();
const plus = (a, b, times = 1) => a.map((value, i) => value + times * b[i]);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];

function rotated(vector, axis, angle) {
  const across = cross(axis, vector);
  return plus(plus(vector, across, Math.sin(angle)), cross(axis, across), 1 - Math.cos(angle));
}

const setting = await getJson("setting");
const canvas = element("picture");
const held = new Set();
const pointers = new Map();
const frames = { asked: 0, shown: 0, inFlight: 0, times: [], last: "", pausedUntil: 0 };
let pose, distance, cameraIndex;
let step = 0;

function goTo(index) {
  const count = setting.cameras.length;
  cameraIndex = index === null || count === 0 ? null : (index + count) % count;
  pose = { ...(setting.cameras[cameraIndex] ?? setting.home) };
  distance = setting.distance;
  element("camera").textContent = cameraIndex === null ? "" : `camera ${cameraIndex + 1} of ${count}`;
}

const nextCamera = () => goTo((cameraIndex ?? -1) + 1);
const previousCamera = () => goTo((cameraIndex ?? 0) - 1);
const right = () => cross(pose.forward, pose.up);

function move(sideways, upward, forward) {
  pose.position = plus(plus(plus(pose.position, right(), sideways), pose.up, upward), pose.forward, forward);
}

// Turns about the point `pivot` ahead, and never tips over the top.
function turn(sideways, downward, pivot) {
  const spin = (axis, angle) => {
    pose.forward = rotated(pose.forward, axis, angle);
    pose.up = rotated(pose.up, axis, angle);
  };
  move(0, 0, pivot);
  spin(setting.up, -sideways);
  const uprightness = dot(rotated(pose.up, right(), -downward), setting.up);
  if (uprightness > Math.min(0.02, dot(pose.up, setting.up))) spin(right(), -downward);
  pose.forward = pose.forward.map((value) => value / Math.hypot(...pose.forward));
  pose.up = cross(right().map((value) => value / Math.hypot(...right())), pose.forward);
  move(0, 0, -pivot);
}

function pan(x, y) {
  const unitsAPixel = (2 * distance * Math.tan(pose.fov / 2)) / innerHeight;
  move(-x * unitsAPixel, y * unitsAPixel, 0);
}

function zoom(factor) {
  move(0, 0, distance * (1 - factor));
  distance *= factor;
}

canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
};
canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onpointermove = (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const now = [event.clientX, event.clientY];
  const [x, y] = plus(now, before, -1);
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  pointers.set(event.pointerId, now);
  if (other) {
    const gap = (from) => Math.hypot(...plus(from, other, -1)) + 1;
    zoom(gap(before) / gap(now));
    pan(x / 2, y / 2);
  } else if (event.buttons > 1 || event.shiftKey) {
    pan(x, y);
  } else {
    const isFlying = [...held].some((code) => code in FLY);
    turn(x * TURN_A_PIXEL, y * TURN_A_PIXEL, isFlying ? 0 : distance);
  }
};
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.001)));
}, { passive: false });

onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey) return;
  held.add(event.code);
  if (event.key === "]") nextCamera();
  if (event.key === "[") previousCamera();
  if (event.code === "KeyR") goTo(null);
};
onkeyup = (event) => held.delete(event.code);
onblur = () => held.clear();
element("next").onclick = nextCamera;
element("previous").onclick = previousCamera;
element("home").onclick = () => goTo(null);

function fly(seconds) {
  const speed = setting.distance * seconds * (held.has("ShiftLeft") || held.has("ShiftRight") ? 2 : 0.5);
  for (const code of held) {
    if (code in FLY) move(...FLY[code].map((part) => part * speed));
    if (code in LOOK) turn(...LOOK[code].map((part) => part * seconds), 0);
  }
}

function frameQuery() {
  const sides = [innerWidth, innerHeight];
  const limits = [setting.max_side / Math.max(...sides), Math.sqrt(setting.max_pixels / (sides[0] * sides[1]))];
  const [width, height] = sides.map((side) => Math.max(1, Math.floor(side * Math.min(1, ...limits))));
  const numbers = [pose.position, pose.forward, pose.up, pose.fov].flat();
  return new URLSearchParams({ width, height, pose: numbers.join() }).toString();
}

async function showFrame(query) {
  const number = ++frames.asked;
  frames.inFlight++;
  try {
    const bitmap = await createImageBitmap(await (await fetch(`frame?${query}`)).blob());
    if (number > frames.shown) {
      frames.shown = number;
      frames.times.push(performance.now());
      [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
    }
    bitmap.close();
  } catch {
    frames.last = "";
    frames.pausedUntil = performance.now() + RETRY_MS;
  }
  frames.inFlight--;
}

function tick(before, now) {
  fly(Math.min(0.1, (now - before) / 1000));
  const query = frameQuery();
  if (frames.last !== query + step && frames.inFlight < MOST_IN_FLIGHT && now > frames.pausedUntil) {
    frames.last = query + step;
    showFrame(query);
  }
  canvas.setAttribute("aria-busy", frames.inFlight > 0);
  requestAnimationFrame((next) => tick(now, next));
}

function showTraining(status) {
  const logs = status.losses.map(([, loss]) => Math.log(loss + 1e-9));
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  const point = ([at], i) => `${(260 * at) / status.steps},${2 + (56 * (high - logs[i])) / (high - low || 1)}`;
  element("training").hidden = false;
  element("curve").setAttribute("points", status.losses.map(point).join(" "));
  element("progress").value = status.step / status.steps;
  element("step").textContent = `step ${status.step} of ${status.steps}, loss ${status.losses.at(-1)[1].toFixed(4)}`;
}

async function followStatus() {
  try {
    const status = await getJson("status");
    step = status.step;
    frames.times = frames.times.filter((time) => time > performance.now() - 1000);
    const rate = frames.times.length > 1 ? `, ${frames.times.length} frames/s` : "";
    element("numbers").textContent = `${status.splats.toLocaleString()} splats${rate}`;
    if (status.steps > 0) showTraining(status);
  } catch {
    element("numbers").textContent = "gausplat has stopped.";
  }
  setTimeout(followStatus, STATUS_EVERY_MS);
}

document.title = element("title").textContent = setting.title;
element("next").disabled = element("previous").disabled = setting.cameras.length === 0;
goTo(null);
followStatus();
requestAnimationFrame((now) => tick(now, now));
