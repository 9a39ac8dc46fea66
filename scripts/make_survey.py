#!/usr/bin/env python3
"""Ray-trace a flight over rolling land with barns, trees and plain fields, as a COLMAP scene.

FOLDER/truth.png has a pixel for each square metre, with zero in its middle and north at its top.
Its red marks open ground, whose height is that of `ground`, and its green what three photos see.

    make_survey.py FOLDER WIDTH LINES

pip install numpy pillow
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from make_site import FOCAL, SUN, Array, Pose, noise, unit, write_scene

# In metres, with z up. Barns and fields have a middle and half their sides, and trees a radius.
BARNS = [((-12, 14), (7, 4), 6.0), ((22, -16), (4, 6), 9.0), ((-45, -38), (9, 5), 5.0)]
FIELDS = [((10, 12), (13, 9), (0.62, 0.55, 0.3)), ((-22, -14), (10, 8), (0.3, 0.45, 0.22))]
FIELDS += [((48, 40), (22, 14), (0.45, 0.36, 0.28))]
TREES = [(0, -12, 3.5), (6, -20, 3.0), (-30, 20, 4.0), (44, -4, 4.5), (-16, 44, 4.0)]
FLYING_HEIGHT, BETWEEN_LINES, BETWEEN_PHOTOS = 60.0, 21.0, 13.0
# Ground is open this far from a barn or a tree.
CLEARANCE, TRUTH_SIDE = 3.0, 256
GRAIN = np.random.default_rng(3)


def ground(at: Array) -> Array:
    return 0.03 * at[:, 0] + 2 * np.sin(at[:, 0] / 31) * np.cos(at[:, 1] / 37)


def is_within(at: Array, middle: tuple[int, int], reach: tuple[float, ...]) -> NDArray[np.bool_]:
    return np.asarray((abs(at[:, :2] - middle) < reach).all(axis=1))


def is_textured(at: Array) -> NDArray[np.bool_]:
    return ~np.any([is_within(at, middle, reach) for middle, reach, _ in FIELDS], axis=0)


def shade(eye: Array, rays: Array) -> tuple[Array, Array]:
    """Each ray's colour and distance."""
    distance = np.full(len(rays), FLYING_HEIGHT)
    for _ in range(6):
        distance = (ground(eye + distance[:, None] * rays) - eye[2]) / rays[:, 2]
    paint, contrast = np.tile([0.45, 0.5, 0.3], (len(rays), 1)), np.ones(len(rays))
    for middle, reach, colour in FIELDS:
        hit = is_within(eye + distance[:, None] * rays, middle, reach)
        paint[hit], contrast[hit] = colour, 0
    for (x, y), (long, short), height in BARNS:
        corners = np.array([[x - long, y - short, -9], [x + long, y + short, height]])
        crossings = (corners[:, None] - eye) / (rays + 1e-12)
        enter, leave = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        hit = (enter < leave) & (enter < distance)
        distance[hit], paint[hit], contrast[hit] = enter[hit], (0.65, 0.35, 0.3), 0.6
    for x, y, radius in TREES:
        offset = np.array([x, y, 1.3 * radius]) - eye
        squared = radius**2 - offset @ offset + (rays @ offset) ** 2
        enter = rays @ offset - np.sqrt(squared.clip(0))
        hit = (squared > 0) & (enter < distance)
        light = 0.7 + 0.4 * (unit(enter[hit, None] * rays[hit] - offset) @ SUN)[:, None]
        distance[hit], paint[hit], contrast[hit] = enter[hit], light * (0.2, 0.4, 0.18), 1.5
    texture = 1 + 1.2 * contrast * (noise(0.3 * (eye + distance[:, None] * rays), 5) - 0.5)
    grain = GRAIN.normal(0, 0.008, (len(rays), 1))
    return (paint * texture[:, None] + grain).clip(0, 1), distance


def flight(lines: int) -> list[Pose]:
    """To and fro along y, with a little wobble."""
    random, poses = np.random.default_rng(2), []
    for line, step in np.ndindex(lines, each := 3 * lines // 2):
        heading = (-1) ** line
        x, y = BETWEEN_LINES * (line - (lines - 1) / 2), BETWEEN_PHOTOS * (step - (each - 1) / 2)
        forward = unit(np.array([*random.normal(0, 0.02, 2), -1]))
        right = unit(np.cross(forward, [0, heading, 0]))
        eye = np.array([x, heading * y, FLYING_HEIGHT]) + random.normal(0, 0.5, 3)
        poses.append((np.stack([right, np.cross(forward, right), forward]), eye))
    return poses


def truth(poses: list[Pose]) -> Image.Image:
    steps = np.arange(TRUTH_SIDE) + 0.5 - TRUTH_SIDE / 2
    flat = np.stack(np.meshgrid(steps, -steps), axis=-1).reshape(-1, 2)
    places, photos = np.column_stack([flat, ground(flat)]), np.zeros(len(flat))
    near = [is_within(flat, at, (x + CLEARANCE, y + CLEARANCE)) for at, (x, y), _ in BARNS]
    near += [np.hypot(*(flat - (x, y)).T) < radius + CLEARANCE for x, y, radius in TREES]
    for rotation, eye in poses:
        local = (places - eye) @ rotation.T
        photos += (FOCAL * abs(local[:, :2]) < local[:, 2:] * (0.5, 0.375)).all(axis=1)
    marks = np.column_stack([~np.any(near, axis=0), photos >= 3, np.zeros(len(flat))])
    return Image.fromarray(255 * marks.reshape(TRUTH_SIDE, TRUTH_SIDE, 3).astype(np.uint8))


def main() -> None:
    folder, width, poses = Path(sys.argv[1]), int(sys.argv[2]), flight(int(sys.argv[3]))
    write_scene(folder, poses, width, shade, 2 * FLYING_HEIGHT, is_textured)
    truth(poses).save(folder / "truth.png", optimize=True)


if __name__ == "__main__":
    main()
