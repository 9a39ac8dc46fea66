// Where the eye is, and how it moves.

import { cross, dot, plus, rotated, unit } from "./basics.js";

// Of the scene's size. Zoom steps shrink no further, or they would never get past anything.
const NEAREST = 0.05;

// `distance` is that of the pivot, and `camera` the index of the photo whose pose this is.
export const view = { setting: null, pose: null, distance: 0, camera: null, isPivotStale: false };

export const right = () => cross(view.pose.forward, view.pose.up);

// The tangent of half the vertical field of view that takes in the pose's whole frame.
export const slope = (aspect = innerWidth / innerHeight) => Math.max(view.pose.slopes[1], view.pose.slopes[0] / aspect);

export function goTo(index) {
  const { cameras, home, distance } = view.setting;
  view.camera = index === null || cameras.length === 0 ? null : (index + cameras.length) % cameras.length;
  view.pose = { ...(cameras[view.camera]?.pose ?? home) };
  view.distance = distance;
  view.isPivotStale = view.camera !== null;
}

function shift(...steps) {
  const axes = [right(), view.pose.up, view.pose.forward];
  view.pose.position = axes.reduce((sum, axis, i) => plus(sum, axis, steps[i]), view.pose.position);
  view.camera = null;
}

export function move(sideways, upward, forward) {
  shift(sideways, upward, forward);
  view.isPivotStale = true;
}

function face(forward, up) {
  view.pose.forward = unit(forward);
  view.pose.up = cross(unit(cross(forward, up)), view.pose.forward);
}

// Turns about the point `pivot` ahead, and never tips over the top.
export function turn(sideways, downward, pivot) {
  const { pose, setting } = view;
  const spin = (axis, angle) => face(rotated(pose.forward, axis, angle), rotated(pose.up, axis, angle));
  shift(0, 0, pivot);
  spin(setting.up, -sideways);
  const uprightness = dot(rotated(pose.up, right(), -downward), setting.up);
  if (uprightness > Math.min(0.02, dot(pose.up, setting.up))) spin(right(), -downward);
  shift(0, 0, -pivot);
  view.isPivotStale ||= pivot === 0;
}

export function lookAt(point) {
  const offset = plus(point, view.pose.position, -1);
  face(offset, view.setting.up);
  Object.assign(view, { distance: Math.hypot(...offset), camera: null, isPivotStale: false });
}

const stride = () => Math.max(view.distance, NEAREST * view.setting.distance);

export function pan(x, y) {
  const unitsAPixel = (2 * stride() * slope()) / innerHeight;
  move(-x * unitsAPixel, y * unitsAPixel, 0);
}

export function zoom(factor) {
  move(0, 0, stride() * (1 - factor));
  view.distance = stride() * factor;
}

// A pixel of the window, as the point behind it at a depth.
export function unproject(x, y, depth) {
  const unitsAPixel = (2 * depth * slope()) / innerHeight;
  const ahead = plus(view.pose.position, view.pose.forward, depth);
  return plus(plus(ahead, right(), (x - innerWidth / 2) * unitsAPixel), view.pose.up, (innerHeight / 2 - y) * unitsAPixel);
}

// What is kept across reloads, for as long as the model is the same.
export function recall(name) {
  const kept = JSON.parse(sessionStorage.getItem(name));
  return kept?.model === view.setting.model ? kept.value : null;
}

export const keep = (name, value) => sessionStorage.setItem(name, JSON.stringify({ model: view.setting.model, value }));
