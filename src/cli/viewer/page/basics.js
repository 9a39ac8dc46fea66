// Elements, and vectors as arrays.

export const element = (id) => document.getElementById(id);
export const plus = (a, b, times = 1) => a.map((value, i) => value + times * b[i]);
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];
export const unit = (vector) => vector.map((value) => value / Math.hypot(...vector));

export function rotated(vector, axis, angle) {
  const across = cross(axis, vector);
  return plus(plus(vector, across, Math.sin(angle)), cross(axis, across), 1 - Math.cos(angle));
}

// The level direction of a vector, or some level direction if it points straight up or down.
export function level(vector, up) {
  const flat = [vector, [1, 0, 0], [0, 1, 0]].map((it) => plus(it, up, -dot(it, up)));
  return unit(flat.find((it) => Math.hypot(...it) > 1e-6));
}
