"""What the checks of the viewer and of the pages share: a browser, and a small model."""

import io
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from playwright.sync_api import Browser, Page, expect, sync_playwright

PATIENCE_MS = 180_000
# Half of the room's sides in metres, with y down. Its cameras are 1.5 above the floor.
ROOM = np.array([4.0, 1.5, 3.0])


@contextmanager
def browsing() -> Iterator[tuple[Browser, Path]]:
    """Gives headless Chromium and an empty folder."""
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader"]
        yield (
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags),
            Path(folder),
        )


def call(*command: str | Path, folder: Path | None = None) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)


def colourful(page: Page) -> NDArray[np.bool]:
    """The pixels that have a colour, which the viewers' own parts hardly do."""
    shot = Image.open(io.BytesIO(page.screenshot(timeout=PATIENCE_MS))).convert("RGB")
    return np.ptp(np.asarray(shot), axis=2) > 25


def write_room(folder: Path) -> Path:
    """A green room with a ball in one corner, photographed from a ring of places within it."""
    random = np.random.default_rng(0)
    walls = random.uniform(-1, 1, (6000, 3))
    walls[np.arange(len(walls)), random.integers(3, size=len(walls))] = random.choice(
        [-1, 1], len(walls)
    )
    ball = random.normal(size=(1500, 3))
    ball = 0.3 * ball / np.linalg.norm(ball, axis=1, keepdims=True) + [2.5, 0.5, 1.5]
    rows = np.zeros((len(walls) + len(ball), 14), "<f4")
    rows[:, :3] = np.vstack([walls * ROOM, ball])
    rows[:, 3:6] = [-1.2, 0.8, -1.2] + random.uniform(-0.4, 0.4, (len(rows), 3))
    rows[:, 6:11] = [4, -2.1, -2.1, -2.1, 1]
    rows[len(walls) :, 7:10] = -4.2
    names = "x y z f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
    properties = "".join(f"property float {name}\n" for name in names.split())
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(rows)}\n"
    folder.mkdir()
    (folder / "room.ply").write_bytes(f"{header}{properties}end_header\n".encode() + rows.tobytes())

    def camera(index: int) -> dict[str, object]:
        sine, cosine = np.sin(index * np.pi / 12), np.cos(index * np.pi / 12)
        rotation = [[cosine, 0, sine], [0, 1, 0], [-sine, 0, cosine]]
        lens = {"width": 400, "height": 300, "fx": 300, "fy": 300}
        pose = {"position": [sine, 0, 2.2 * cosine], "rotation": rotation}
        return {"id": index, "img_name": f"{index:02}.jpg", **lens, **pose}

    (folder / "cameras.json").write_text(json.dumps([camera(index) for index in range(24)]))
    return folder / "room.ply"
