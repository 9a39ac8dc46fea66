#!/usr/bin/env python3
"""Ray-trace assets/tiny, a still life on a tiled plinth, and write its COLMAP model.

pip install numpy pillow pycolmap
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pycolmap
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[np.floating]

ROOT = Path(__file__).resolve().parent.parent / "assets" / "tiny"
VIEWS, WIDTH, HEIGHT, FOCAL = 40, 320, 240, 370.0
OVERSAMPLING, POINTS_A_VIEW = 2, 100
TOUCHING, FAR = 1e-3, 9.0


def vector(*parts: float) -> Array:
    return np.array(parts, dtype=np.float32)


def length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def unit(vectors: Array) -> Array:
    return vectors / length(vectors)[..., None]


def mix(first: Array, second: Array, share: NDArray) -> Array:
    return first + (second - first) * share[:, None]


# The world has z up. A shape is a distance function with a paint.
def plinth(p: Array) -> Array:
    outside = np.stack([length(p[:, :2]) - 1.45, np.abs(p[:, 2] + 0.1) - 0.06], axis=1)
    return length(np.maximum(outside, 0)) + np.minimum(outside.max(axis=1), 0) - 0.04


def tiles(p: Array) -> Array:
    radius, angle = length(p[:, :2]), np.arctan2(p[:, 1], p[:, 0])
    spiral = np.floor(angle * 8 / np.pi + 2 * radius) + np.floor(angle * 8 / np.pi - 2 * radius)
    pattern = mix(vector(0.85, 0.8, 0.68), vector(0.03, 0.2, 0.26), spiral % 2)
    return mix(pattern, vector(0.62, 0.33, 0.08), radius > 1.33)


def ball(centre: Array, radius: float) -> Callable[[Array], Array]:
    return lambda p: length(p - centre) - radius


def stripes(p: Array) -> Array:
    band = np.sin(p @ vector(7, 4, 17)) > 0
    return mix(vector(0.8, 0.08, 0.05), vector(0.95, 0.88, 0.75), band)


def ring(p: Array) -> Array:
    x, y, z = (p - vector(-0.55, 0.35, 0.56)).T
    return np.hypot(np.hypot(0.8 * x + 0.6 * y, z) - 0.42, 0.8 * y - 0.6 * x) - 0.14


def cube(p: Array) -> Array:
    outside = np.abs(p - vector(-0.2, -0.72, 0.25)) - 0.2
    return length(np.maximum(outside, 0)) - 0.05


def plain(*colour: float) -> Callable[[Array], Array]:
    return lambda p: np.broadcast_to(vector(*colour), p.shape)


SHAPES = [
    (plinth, tiles),
    (ball(vector(0.5, 0.05, 0.45), 0.45), stripes),
    (ring, plain(0.95, 0.55, 0.05)),
    (cube, plain(0.08, 0.3, 0.85)),
    (ball(vector(0.2, 0.88, 0.19), 0.19), plain(0.15, 0.65, 0.25)),
]


def distance(p: Array) -> Array:
    return np.min([shape(p) for shape, _ in SHAPES], axis=0)


def march(origin: Array, rays: Array) -> Array:
    """How far each ray goes, or more than FAR for one that misses."""
    travelled = np.full(len(rays), 1.5, np.float32)
    live = np.arange(len(rays))
    for _ in range(120):
        step = distance(origin + rays[live] * travelled[live, None])
        travelled[live] += step
        live = live[(step > TOUCHING) & (travelled[live] <= FAR)]
    return travelled


def sunlight(p: Array, sun: Array) -> Array:
    """A soft shadow, from how closely the way to the sun passes other shapes."""
    light = np.ones(len(p), np.float32)
    for reach in np.geomspace(0.04, 1.8, 20, dtype=np.float32):
        light = np.minimum(light, 7 * distance(p + sun * reach) / reach)
    return light.clip(0, 1)


def shade(p: Array, rays: Array) -> Array:
    nudges = 2e-3 * np.eye(3, dtype=np.float32)
    normal = unit(np.stack([distance(p + d) - distance(p - d) for d in nudges], axis=1))
    nearest = np.argmin([shape(p) for shape, _ in SHAPES], axis=0)
    paint = np.stack([paint(p) for _, paint in SHAPES])[nearest, np.arange(len(p))]
    sun = unit(vector(0.5, -0.6, 0.9))
    lit = sunlight(p, sun) * (normal @ sun).clip(0)
    openness = np.mean([distance(p + normal * r) / r for r in (0.05, 0.15, 0.3)], axis=0)
    sky = (0.75 + 0.25 * normal[:, 2]) * openness.clip(0, 1)
    gloss = 0.5 * lit * np.einsum("ij,ij->i", normal, unit(sun - rays)).clip(0) ** 40
    light = lit[:, None] * vector(0.85, 0.77, 0.62) + sky[:, None] * vector(0.27, 0.31, 0.4)
    return (paint * light + gloss[:, None]).clip(0, 1) ** (1 / 2.2)


def pose(view: int) -> tuple[Array, Array]:
    """The world-to-camera rotation and the position, on a ring that rises and falls."""
    around, above = 2 * np.pi * view / VIEWS, 0.52 + 0.27 * np.sin(2.4 * view)
    outward = vector(np.cos(around) * np.cos(above), np.sin(around) * np.cos(above), np.sin(above))
    right = unit(np.cross(-outward, vector(0, 0, 1)))
    return np.stack([right, np.cross(-outward, right), -outward]), 4.1 * outward + vector(0, 0, 0.1)


def main() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    for folder in ("images", "sparse/0"):
        (ROOT / folder).mkdir(parents=True)
    model = pycolmap.Reconstruction()
    lens = [FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2]
    camera = pycolmap.Camera(camera_id=1, model="PINHOLE", width=WIDTH, height=HEIGHT, params=lens)
    model.add_camera_with_trivial_rig(camera)

    sides = [(np.arange(n * OVERSAMPLING) + 0.5) / OVERSAMPLING - n / 2 for n in (WIDTH, HEIGHT)]
    x, y = np.meshgrid(*sides)
    directions = unit(np.stack([x, y, np.full_like(x, FOCAL)], axis=-1)).astype(np.float32)
    random = np.random.default_rng(0)
    for view in range(VIEWS):
        rotation, position = pose(view)
        rays = directions.reshape(-1, 3) @ rotation
        travelled = march(position, rays)
        hit = travelled < FAR
        surface = position + rays[hit] * travelled[hit, None]
        pixels = np.zeros(rays.shape, np.uint8)
        pixels[hit] = np.round(255 * shade(surface, rays[hit]))

        name = f"{view:02}.jpg"
        photo = Image.fromarray(pixels.reshape(directions.shape)).reduce(OVERSAMPLING)
        photo.save(ROOT / "images" / name, quality=80, subsampling=0, optimize=True)
        matrix = np.column_stack([rotation, -rotation @ position]).astype(np.float64)
        image = pycolmap.Image(name=name, camera_id=1, image_id=view + 1)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(matrix))
        colours = pixels[hit]
        for index in random.choice(len(surface), POINTS_A_VIEW, replace=False):
            measured = surface[index] + random.normal(0, 0.004, 3)
            model.add_point3D(measured, pycolmap.Track(), colours[index])
    model.write_binary(ROOT / "sparse/0")


if __name__ == "__main__":
    main()
