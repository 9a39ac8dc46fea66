#!/usr/bin/env python3
"""Ray-trace thirteen arcaded courtyards whose bays look alike, as COLMAP scenes with true poses.

They differ in their plan, in the photographer's path, and in how weathered each bay is.

    make_courtyards.py FOLDER

pip install numpy pillow
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from make_site import Array, Pose, quaternion, unit

SIZE, FOCAL = (800, 600), 680.0
# In metres, with z up. An arcade's back wall is DEPTH behind its front.
BAY, HEIGHT, DEPTH, TEXELS_A_METRE = 3.0, 8.0, 2.0, 48
# Bays along x and y, photos, marks on each bay, and how far the camera turns from the nearest wall.
COURTYARDS = [
    (5, 5, 36, 0, 0),
    (5, 5, 36, 12, 0),
    (6, 4, 40, 0, 25),
    (6, 4, 40, 12, 25),
    (5, 5, 33, 0, 180),
    (5, 5, 33, 12, 180),
    (7, 5, 44, 0, 150),
    (7, 5, 44, 30, 0),
    (6, 6, 42, 0, 50),
    (6, 6, 42, 12, 50),
    (7, 4, 44, 4, 0),
    (4, 4, 34, 4, 15),
    (6, 5, 38, 30, 35),
]


def mark(picture: Image.Image, random: np.random.Generator, count: int, metres: float) -> None:
    """Translucent blotches of up to this radius."""
    draw = ImageDraw.Draw(picture, "RGBA")
    for _ in range(count):
        radius = TEXELS_A_METRE * metres * random.uniform(0.25, 1)
        corners = random.uniform(0, picture.size) + random.uniform(-radius, radius, (4, 2))
        colour = random.integers(20, 200) + random.integers(0, 40, 3)
        draw.polygon([tuple(it) for it in corners], fill=(*colour, 130))


def tile(random: np.random.Generator, metres: tuple[float, float], grey: int) -> Image.Image:
    size = (int(metres[0] * TEXELS_A_METRE), int(metres[1] * TEXELS_A_METRE))
    picture = Image.new("RGB", size, (grey + 25, grey + 10, grey - 10))
    mark(picture, random, int(7 * metres[0] * metres[1]), 0.4)
    return picture


def tiled(
    one: Image.Image, counts: tuple[int, int], marks: int, random: np.random.Generator
) -> Array:
    picture = Image.fromarray(np.tile(np.asarray(one), (counts[1], counts[0], 1)))
    mark(picture, random, marks * counts[0] * counts[1], 0.35)
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(0.8)), np.float32)


def look_up(texture: Array, across: Array, down: Array) -> Array:
    """Bilinear, in metres, and repeating."""
    (x, right), (y, below) = (np.divmod(it[:, None] * TEXELS_A_METRE, 1) for it in (across, down))

    def row(step: int) -> Array:
        rows = (y[:, 0].astype(int) + step) % texture.shape[0]
        left, after = (
            texture[rows, (x[:, 0].astype(int) + it) % texture.shape[1]] for it in (0, 1)
        )
        return np.asarray(left + right * (after - left))

    return np.asarray(row(0) * (1 - below) + row(1) * below)


def wall(eye: Array, rays: Array, half: Array) -> tuple[Array, Array, Array]:
    """Where rays leave a box: the distance, the way round its perimeter, and the height."""
    distances = (np.copysign(half, rays[:, :2]) - eye[:2]) / rays[:, :2]
    axis, distance = distances.argmin(axis=1), distances.min(axis=1)
    x, y, z = (eye + distance[:, None] * rays).T
    a, b = half
    along = np.where(
        axis == 0,
        np.where(x > 0, b + y, 3 * b + 2 * a - y),
        np.where(y > 0, 2 * b + a - x, 4 * b + 3 * a + x),
    )
    return distance, along, z


def photograph(pose: Pose, half: Array, front: Array, back: Array, floor: Array) -> Image.Image:
    rotation, eye = pose
    x, y = np.meshgrid(*[np.arange(n) + 0.5 - n / 2 for n in SIZE])
    rays = np.stack([x, y, np.full_like(x, FOCAL)], axis=-1).reshape(-1, 3) @ rotation + 1e-9
    distance, along, z = wall(eye, rays, half)
    colours = look_up(front, along, z)
    colours[z > HEIGHT] = (200, 220, 245)
    is_open = np.hypot(along % BAY - BAY / 2, (z - 2.2).clip(0)) < 1.05
    distance[is_open], along, z = wall(eye, rays[is_open], half + DEPTH)
    colours[is_open] = 0.75 * look_up(back, along, z)
    is_floor = eye[2] + distance * rays[:, 2] < 0
    ground = eye[:2] - eye[2] * rays[is_floor, :2] / rays[is_floor, 2:]
    colours[is_floor] = look_up(floor, *ground.T)
    picture = Image.fromarray(colours.astype(np.uint8).reshape(SIZE[1], SIZE[0], 3))
    return picture.filter(ImageFilter.GaussianBlur(0.6))


def write_courtyard(folder: Path, number: int) -> None:
    (long, short, photos, marks, turn), random = COURTYARDS[number], np.random.default_rng(number)
    folder, half = folder / f"courtyard-{number:02}", BAY / 2 * np.array([long, short])
    for name in ("images", "sparse/0"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    bays = (2 * (long + short), 1)
    front = tiled(tile(random, (BAY, HEIGHT), 170), bays, marks, random)
    back = tiled(tile(random, (BAY, HEIGHT), 150), bays, marks, random)
    # Even the newest courtyard has stains on its paving.
    floor = tiled(tile(random, (BAY, BAY), 120), (long + 2, short + 2), 6 + marks // 2, random)
    lines = []
    for photo in range(photos):
        angle = 2 * np.pi * (photo + random.uniform(-0.2, 0.2)) / photos
        eye = np.array([*0.42 * half * [np.cos(angle), np.sin(angle)], 1.6])
        eye += random.normal(0, 0.1, 3)
        heading = angle + np.radians(turn + random.normal(0, 2))
        forward = unit(np.array([np.cos(heading), np.sin(heading), random.normal(0.02, 0.04)]))
        right = unit(np.cross(forward, [0, 0, 1]))
        rotation = np.stack([right, np.cross(forward, right), forward])
        picture = photograph((rotation, eye), half, front, back, floor)
        picture.save(folder / f"images/{photo:03}.jpg", quality=85)
        numbers = " ".join(f"{it:.7f}" for it in [*quaternion(rotation), *-rotation @ eye])
        lines.append(f"{photo + 1} {numbers} 1 {photo:03}.jpg\n\n")
    lens = f"1 SIMPLE_PINHOLE {SIZE[0]} {SIZE[1]} {FOCAL} {SIZE[0] / 2} {SIZE[1] / 2}\n"
    for name, text in [("cameras", lens), ("images", "".join(lines)), ("points3D", "")]:
        (folder / f"sparse/0/{name}.txt").write_text(text)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_courtyard, Path(sys.argv[1])), range(len(COURTYARDS))))
