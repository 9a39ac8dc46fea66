#!/usr/bin/env python3
"""Open the pages that `convert` writes in headless Chromium, and walk in one.

scripts/check_pages.py BINARY

Needs `chromium` on the PATH, and `pip install numpy pillow playwright`.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, expect

from browser import PATIENCE_MS, ROOM, browsing, call, colourful, write_room

CAMERA = "app.root.findComponent('camera').entity"
# Waits for the page's own clock, which runs slow without a GPU.
SECONDS = """(left) => new Promise((done) => {
  const count = app.on("update", (seconds) => (left -= seconds) < 0 && done(count.off()));
})"""


@contextmanager
def opened(
    browser: Browser, address: str, width: int, height: int, is_phone: bool = False
) -> Iterator[Page]:
    offline = address.startswith("file:")
    with browser.new_context(
        viewport={"width": width, "height": height},
        offline=offline,
        is_mobile=is_phone,
        has_touch=is_phone,
    ) as context:
        page = context.new_page()
        errors: list[str] = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(address)
        page.wait_for_function("window.app", timeout=PATIENCE_MS)
        page.evaluate(SECONDS, 1.5)
        yield page
        assert not errors, errors


def check_framing(browser: Browser, binary: str, room: Path) -> None:
    """What is cropped out fills the window, whatever its shape, and no text breaks the page."""
    path, title = room.with_name("ball.html"), "</title><script>&amp;"
    call(binary, "convert", room, path, "--crop-sphere=2.5,0.5,1.5,0.5", "--title", title)
    for width, height in [(390, 844), (844, 390), (600, 600)]:
        with opened(browser, path.as_uri(), width, height, is_phone=height > width) as page:
            expect(page).to_have_title(title)
            if height > width:
                expect(page.get_by_text("Scroll")).to_be_hidden()
            page.add_style_tag(content="* { visibility: hidden } canvas { visibility: visible }")
            places = np.argwhere(colourful(page)) - [height / 2, width / 2]
            ends = np.array([-places.min(axis=0), places.max(axis=0)]) / (min(width, height) / 2)
            assert ends.min() > 0.6 and ends.max() < 0.99, f"at {width}x{height} it reaches {ends}"


def check_walk(browser: Browser, binary: str, room: Path) -> None:
    path = room.with_name("room.html")
    call(binary, "convert", room, path, "--viewpoint=0,0,-1,0,0,1", "--viewpoint=-1,0,0,1,0,0")
    with opened(browser, path.as_uri(), 320, 240) as page:

        def eye() -> np.ndarray:
            return np.array(page.evaluate(f"{CAMERA}.getPosition().toArray()"))

        def hold(*keys: str) -> np.ndarray:
            for key in keys:
                page.keyboard.down(key)
            page.evaluate(SECONDS, 4)
            for key in keys:
                page.keyboard.up(key)
            place = eye() - start + [0, 0, -1]
            assert (abs(place) < ROOM - 0.3).all(), f"{keys} led to {place}"
            assert colourful(page).mean() > 0.5, f"the room is gone after {keys}"
            return eye()

        start = eye()
        ahead = hold("w")
        assert ahead[2] > start[2] + 2.5 and abs(ahead[1] - start[1]) < 0.1, (start, ahead)
        for keys in [("Shift", "s"), ("d", " "), ("2", "e")]:
            hold(*keys)
        page.locator(".sse-annotationNext").dispatch_event("click")
        page.evaluate(SECONDS, 4)
        assert np.allclose(eye() - start, [1, 0, 1], atol=0.15), f"the next view is at {eye()}"
        hold("ArrowUp")


def check_streaming(browser: Browser, binary: str, room: Path) -> None:
    web = room.with_name("web")
    call(binary, "convert", room, web / "lod-meta.json", "--page")
    files = partial(SimpleHTTPRequestHandler, directory=web)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with opened(browser, f"http://127.0.0.1:{server.server_port}/", 320, 240) as page:
            expect(page).to_have_title("web")
            assert colourful(page).mean() > 0.3
        server.shutdown()


def main() -> None:
    with browsing() as (browser, folder):
        room = write_room(folder / "room")
        for check in [check_framing, check_walk, check_streaming]:
            check(browser, sys.argv[1], room)
    print("the pages work")


if __name__ == "__main__":
    main()
