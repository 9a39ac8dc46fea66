// Follows the server: which model it shows, how training goes, and whether it is there at all.

import { element } from "./basics.js";
import { backgroundCode, outputs } from "./commands.js";
import { fly, listen } from "./controls.js";
import { restoreBox } from "./crop.js";
import { frames, refresh } from "./frames.js";
import { followPath, restorePath } from "./path.js";
import { goTo, recall, view } from "./view.js";
import { restoreViewpoints, showPageCommand } from "./viewpoints.js";

const STATUS_EVERY_MS = 250;
const PATIENCE_MS = 3000;

let version = "";

const getJson = async (path, patience) => (await fetch(path, { signal: AbortSignal.timeout(patience) })).json();

function tick(before, now) {
  fly(Math.min(0.1, (now - before) / 1000));
  followPath(now);
  showPageCommand();
  refresh(now, version);
  requestAnimationFrame((next) => tick(now, next));
}

function adopt(setting) {
  if (!view.setting) {
    listen();
    requestAnimationFrame((now) => tick(now, now));
  }
  view.setting = setting;
  goTo(null);
  Object.assign(view, recall("view"));
  restoreBox();
  restorePath();
  restoreViewpoints();
  document.body.style.background = backgroundCode();
  frames.isBlank = true;
  element("picture").width = 0;
  element("point").textContent = "";
  document.title = element("title").textContent = setting.title;
  element("next").disabled = element("previous").disabled = setting.cameras.length === 0;
}

function showTraining({ losses, step, steps }) {
  const logs = losses.map(([, loss]) => Math.log(loss + 1e-9));
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  const point = ([at], i) => `${(260 * at) / steps},${2 + (56 * (high - logs[i])) / (high - low || 1)}`;
  element("curve").setAttribute("points", losses.map(point).join(" "));
  element("progress").value = step / steps;
  element("step").textContent = `step ${step} of ${steps}, loss ${losses.at(-1)[1].toFixed(4)}`;
}

function showStatus(status) {
  version = ` ${status.server} ${status.step}`;
  frames.times = frames.times.filter((time) => time > performance.now() - 1000);
  const rate = frames.times.length > 1 ? `, ${frames.times.length} frames/s` : "";
  element("numbers").textContent = `${status.splats.toLocaleString()} splats${rate}`;
  element("training").hidden = status.losses.length === 0;
  if (status.losses.length > 0) showTraining(status);
  const done = status.done ? `Done. ${status.done}` : "";
  if (element("done").textContent === done) return;
  element("done").textContent = done;
  element("panel").open ||= done !== "";
}

async function follow() {
  let notice;
  try {
    const status = await getJson("status", PATIENCE_MS);
    [outputs.crop, outputs.page, outputs.film] = status.outputs;
    element("panel").parentElement.hidden = !status.server;
    if (status.server) {
      if (status.server !== view.setting?.server) adopt(await getJson("setting", 10 * PATIENCE_MS));
      showStatus(status);
      notice = frames.isBlank ? "Compiling the GPU's kernels for the first picture…" : "";
    } else {
      const [stage, done, total] = status.preparing;
      notice = `Before training: ${stage || "reading the capture"}${total ? `, ${done} of ${total}` : ""}…`;
    }
  } catch (error) {
    notice = error.name === "TimeoutError" ? "gausplat is not answering. Is it suspended?" : "gausplat has stopped.";
  }
  Object.assign(element("notice"), { textContent: notice, hidden: !notice });
  setTimeout(follow, STATUS_EVERY_MS);
}

element("panel").open = !matchMedia("(pointer: coarse) and ((max-width: 700px) or (max-height: 500px))").matches;
follow();
