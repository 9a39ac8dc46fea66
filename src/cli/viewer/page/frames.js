// Asks the server for the frames and depths of the view, and for the photo that goes with it.

import { element } from "./basics.js";
import { showBox } from "./crop.js";
import { keep, lookAt, slope, unproject, view } from "./view.js";

// Several requests at once hide the time that encoding and a tunnel take.
const MOST_IN_FLIGHT = 4;
const RETRY_MS = 1000;

const canvas = element("picture");
export const frames = { asked: 0, shown: 0, inFlight: 0, times: [], last: "", pausedUntil: 0, isBlank: true };

function poseQuery() {
  const { position, forward, up } = view.pose;
  return [position, forward, up, 2 * Math.atan(slope())].flat().join();
}

// Zero where nothing is. The place is a share of the window.
async function depthAt(x, y) {
  const query = new URLSearchParams({ width: innerWidth, height: innerHeight, pose: poseQuery(), at: [x, y] });
  return fetch(`depth?${query}`).then((reply) => reply.json()).catch(() => 0);
}

async function findPivot() {
  const pose = poseQuery();
  view.isPivotStale = false;
  frames.inFlight++;
  const depth = await depthAt(0.5, 0.5);
  frames.inFlight--;
  if (depth > 0 && pose === poseQuery()) view.distance = depth;
}

canvas.ondblclick = async ({ clientX, clientY }) => {
  const depth = element("photo").hidden && (await depthAt(clientX / innerWidth, clientY / innerHeight));
  if (!depth) return;
  const point = unproject(clientX, clientY, depth);
  const places = Math.min(20, Math.max(0, 3 - Math.floor(Math.log10(depth))));
  element("point").textContent = `Point: ${point.map((value) => value.toFixed(places))}`;
  lookAt(point);
};

// Returns the camera whose photo is shown, if any is.
function showCamera() {
  const { cameras } = view.setting;
  const camera = cameras[view.camera];
  const label = camera ? `${camera.name}${camera.held_out ? ", held out" : ""} (${view.camera + 1} of ${cameras.length})` : "";
  if (element("camera").textContent !== label) element("camera").textContent = label;
  const mode = camera?.has_photo ? element("compare").value : "";
  element("comparing").hidden = !camera?.has_photo;
  element("blending").hidden = mode !== "over";
  element("stage").className = mode;
  document.body.classList.toggle("beside", mode === "beside");
  const { clientWidth, clientHeight } = element("stage");
  element("stage").style.gridAutoFlow = camera && clientWidth / clientHeight < camera.size[0] / camera.size[1] ? "row" : "column";
  const [photo, source] = [element("photo"), `photo?camera=${view.camera}&server=${view.setting.server}`];
  photo.hidden = !mode;
  photo.style.opacity = mode === "over" ? element("blend").value : 1;
  if (mode && photo.getAttribute("src") !== source) photo.src = source;
  return mode ? camera : null;
}

function frameQuery() {
  const [camera, { max_side, max_pixels }] = [showCamera(), view.setting];
  const sides = camera?.size ?? [innerWidth * devicePixelRatio, innerHeight * devicePixelRatio];
  const shrink = Math.min(1, max_side / Math.max(...sides), Math.sqrt(max_pixels / (sides[0] * sides[1])));
  const [width, height] = sides.map((side) => Math.max(1, Math.floor(side * shrink)));
  const query = new URLSearchParams({ width, height, pose: poseQuery(), show: element("show").value });
  const box = showBox(camera);
  if (camera) query.set("camera", view.camera);
  if (box) query.set("crop", box);
  return query.toString();
}

async function showFrame(query) {
  const number = ++frames.asked;
  frames.inFlight++;
  try {
    const bitmap = await createImageBitmap(await (await fetch(`frame?${query}`)).blob());
    if (number > frames.shown) {
      Object.assign(frames, { shown: number, isBlank: false });
      frames.times.push(performance.now());
      [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
    }
    bitmap.close();
  } catch {
    Object.assign(frames, { last: "", pausedUntil: performance.now() + RETRY_MS });
  }
  frames.inFlight--;
}

// `version` changes whenever the model does.
export function refresh(now, version) {
  const query = frameQuery();
  const hasRoom = frames.inFlight < MOST_IN_FLIGHT && now > frames.pausedUntil;
  if (hasRoom && view.isPivotStale && frames.last.startsWith(query)) {
    findPivot();
  } else if (hasRoom && frames.last !== query + version) {
    frames.last = query + version;
    keep("view", { pose: view.pose, distance: view.distance, camera: view.camera });
    showFrame(query);
  }
  canvas.setAttribute("aria-busy", frames.inFlight > 0 || frames.last !== query + version);
}
