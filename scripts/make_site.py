#!/usr/bin/env python3
"""Ray-trace a hamlet under a sky, as two COLMAP scenes.

FOLDER/walk is photographed from the ground. FOLDER/truth has views from above and behind that path,
which show whether the sky has stayed far away and the air clear.

    make_site.py FOLDER WIDTH PHOTOS

pip install numpy pillow
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[np.floating]
Pose = tuple[Array, Array]

# In metres, with z up. A house has a middle, half its sides, the height of its eaves, and a colour.
HOUSES = [
    ((0, 0), (5, 3), 5.0, (0.80, 0.62, 0.45)),
    ((-2, 8), (3, 2.5), 3.5, (0.70, 0.35, 0.28)),
    ((4, -7), (2.5, 2), 3.0, (0.62, 0.64, 0.55)),
]
PITCH = 0.8
TREES = [(9, 4, 2.2), (-9, -4, 2.6), (-34, 14, 4.0), (20, -36, 4.5), (30, 30, 4.0), (-12, -38, 3.5)]
SUN = np.array([0.48, 0.36, 0.8])
PATH_RADIUS, EYE_HEIGHT = 19.0, 1.7
FOCAL, OVERSAMPLING = 0.85, 2
POINTS_A_PHOTO_WIDTH, FARTHEST_POINT, LONGEST_TRACK = 0.6, 45.0, 5
NOISE = np.random.default_rng(0).random((32, 32, 32))


def noise(at: Array, octaves: int) -> Array:
    """Value noise from 0 to 1."""
    total = np.zeros(len(at))
    for octave in range(octaves):
        cell, within = np.divmod(at * 2.1**octave + 7 * octave, 1)
        for corner in np.ndindex(2, 2, 2):
            weight = np.where(corner, within, 1 - within).prod(axis=1)
            total += 0.75**octave * weight * (NOISE[*((cell.astype(int) + corner) % 32).T] - 0.5)
    return (0.5 + 0.7 * total).clip(0, 1)


def cast(eye: Array, rays: Array) -> tuple[Array, Array, Array]:
    """The distance, normal and paint of what each ray meets. The sky's distance is infinite."""
    distance = np.where(rays[:, 2] < 0, -eye[2] / np.minimum(rays[:, 2], -1e-9), np.inf)
    normal, paint = np.tile([0.0, 0, 1], (len(rays), 1)), np.tile([0.42, 0.5, 0.27], (len(rays), 1))
    for (x, y), (long, short), eaves, colour in HOUSES:
        faces = np.array(
            [[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, PITCH, 1], [0, -PITCH, 1]]
        )
        limits = np.array([long, long, short, short, *2 * [eaves + PITCH * short]])
        slopes = rays @ faces.T + 1e-12
        crossings = (limits - faces @ (eye - [x, y, 0])) / slopes
        entries = np.where(slopes < 0, crossings, -np.inf)
        enter, leave = entries.max(axis=1), np.where(slopes > 0, crossings, np.inf).min(axis=1)
        hit = (enter > 0) & (enter < leave) & (enter < distance)
        face = entries[hit].argmax(axis=1)
        distance[hit], normal[hit] = enter[hit], unit(faces)[face]
        paint[hit] = np.where(face[:, None] > 3, (0.45, 0.3, 0.27), colour)
    for x, y, radius in TREES:
        offset = np.array([x, y, 0.8 * radius]) - eye
        nearest = rays @ offset
        squared = radius**2 - offset @ offset + nearest**2
        enter = nearest - np.sqrt(squared.clip(0))
        hit = (squared > 0) & (enter > 0) & (enter < distance)
        distance[hit], paint[hit] = enter[hit], (0.2, 0.4, 0.18)
        normal[hit] = (enter[hit, None] * rays[hit] - offset) / radius
    return distance, normal, paint


def shade(eye: Array, rays: Array) -> tuple[Array, Array]:
    """Each ray's colour and distance."""
    distance, normal, paint = cast(eye, rays)
    height, solid = rays[:, 2:].clip(0), np.isfinite(distance)
    clouds = (3 * noise(rays * [3, 3, 9], 2)[:, None] - 1.6).clip(0, 0.8)
    clear = np.array([0.72, 0.82, 0.94]) - np.sqrt(height) * [0.42, 0.3, 0.05]
    colours = clear + clouds * (0.95 - clear)
    # Texture fades with distance, where a pixel would cover too much of it.
    places, fading = (
        eye + distance[solid, None] * rays[solid],
        np.exp(-((distance[solid] / 90) ** 2)),
    )
    texture = 1 + 1.2 * fading * (noise(0.6 * places, 4) - 0.5)
    light = 0.65 + 0.4 * (normal[solid] @ SUN).clip(0)
    colours[solid] = paint[solid] * (texture * light)[:, None]
    return colours.clip(0, 1), distance


def unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def pose(angle: float, radius: float, height: float, target: tuple[float, float, float]) -> Pose:
    """The world-to-camera rotation and the position."""
    eye = np.array([radius * np.cos(angle), radius * np.sin(angle), height])
    forward = unit(np.array(target) - eye)
    right = unit(np.cross(forward, [0, 0, 1]))
    return np.stack([right, np.cross(forward, right), forward]), eye


def quaternion(rotation: Array) -> Array:
    """Its w, x, y and z, as the leading eigenvector of Bar-Itzhack's matrix."""
    trace, twist = np.trace(rotation), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    lower = rotation + rotation.T - trace * np.eye(3)
    return np.linalg.eigh(np.block([[trace, twist], [twist[:, None], lower]]))[1][:, -1]


def write_scene(
    folder: Path,
    poses: list[Pose],
    width: int,
    shade: Callable[[Array, Array], tuple[Array, Array]] = shade,
    farthest: float = FARTHEST_POINT,
    has_features: Callable[[Array], NDArray[np.bool_]] = lambda at: np.full(len(at), True),
) -> None:
    for name in ("images", "sparse/0"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    size, focal, random = np.array([width, width * 3 // 4]), FOCAL * width, np.random.default_rng(1)
    x, y = np.meshgrid(*[(np.arange(n * OVERSAMPLING) + 0.5) / OVERSAMPLING - n / 2 for n in size])
    directions = unit(np.stack([x, y, np.full_like(x, focal)], axis=-1))
    images, places, levels = [], [], []
    for view, (rotation, eye) in enumerate(poses):
        rays = directions.reshape(-1, 3) @ rotation
        colours, distance = shade(eye, rays)
        pixels = np.round(255 * colours).astype(np.uint8)
        photo = Image.fromarray(pixels.reshape(directions.shape)).reduce(OVERSAMPLING)
        photo.save(
            folder / f"images/{folder.name}-{view:02}.jpg", quality=92, subsampling=0, optimize=True
        )
        numbers = " ".join(f"{it:.7f}" for it in [*quaternion(rotation), *-rotation @ eye])
        images.append(f"{view + 1} {numbers} 1 {folder.name}-{view:02}.jpg\n\n")
        some = random.choice(np.flatnonzero(distance < farthest), int(POINTS_A_PHOTO_WIDTH * width))
        some = some[has_features(eye + distance[some, None] * rays[some])]
        places.extend(eye + distance[some, None] * rays[some])
        levels.extend(pixels[some])

    def sees(rotation: Array, eye: Array) -> NDArray[np.bool_]:
        offsets = np.array(places) - eye
        local, away = offsets @ rotation.T, np.linalg.norm(offsets, axis=1)
        is_framed = (focal * abs(local[:, :2]) < local[:, 2:] * size / 2).all(axis=1)
        return is_framed & (shade(eye, unit(offsets))[1] > away - 0.01) & (away < farthest)

    points = []
    for number, seen in enumerate(np.transpose([sees(*it) for it in poses])):
        # A feature is matched only between photos that were taken near each other.
        own = number * len(poses) // len(places)
        track = sorted(np.flatnonzero(seen), key=lambda it: abs(it - own))[:LONGEST_TRACK]
        fields = [*(places[number] + random.normal(0, 0.02, 3)).round(2), *levels[number], 0.5]
        if len(track) > 1:
            points.append(
                " ".join(map(str, [number, *fields, *(f"{it + 1} 0" for it in track)])) + "\n"
            )
    lens = f"1 PINHOLE {size[0]} {size[1]} {focal} {focal} {size[0] / 2} {size[1] / 2}\n"
    for name, lines in [("cameras", [lens]), ("images", images), ("points3D", points)]:
        (folder / f"sparse/0/{name}.txt").write_text("".join(lines))


def main() -> None:
    folder, width, photos = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    around = 2 * np.pi * np.arange(photos) / photos
    walk = [
        pose(it, PATH_RADIUS + 2 * np.sin(3 * it), EYE_HEIGHT, (0, 0, 3 + np.sin(7 * it)))
        for it in around
    ]
    above = [pose(it + 0.3, PATH_RADIUS, 9, (0, 0, 3)) for it in np.arange(4) * np.pi / 2]
    behind = [pose(it + 1.1, 1.5 * PATH_RADIUS, 3, (0, 0, 3)) for it in np.arange(4) * np.pi / 2]
    write_scene(folder / "walk", walk, width)
    write_scene(folder / "truth", above + behind, width)
    (folder / "truth/sparse/0/points3D.txt").write_text("")


if __name__ == "__main__":
    main()
