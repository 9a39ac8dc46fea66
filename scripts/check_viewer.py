#!/usr/bin/env python3
"""Drive the viewer's page in headless Chromium, on a finished model and on a live run.

scripts/check_viewer.py BINARY [SCREENSHOT.png]

Needs `chromium` on the PATH, and `pip install playwright`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

TINY = Path(__file__).resolve().parent.parent / "assets" / "tiny"
PATIENCE_MS = 180_000
# A coarse fingerprint of the picture.
PICTURE = """() => {
  const small = new OffscreenCanvas(16, 12).getContext("2d");
  small.drawImage(document.getElementById("picture"), 0, 0, 16, 12);
  return [...small.getImageData(0, 0, 16, 12).data].filter((_, i) => i % 4 < 3);
}"""


@contextmanager
def serving(*command: str | Path) -> Iterator[str]:
    """Runs gausplat and gives the address that it prints."""
    pipe, merged = subprocess.PIPE, subprocess.STDOUT
    with subprocess.Popen([*command, "--port", "0"], stdout=pipe, stderr=merged, text=True) as run:
        try:
            found = (re.search(r"http://\S+", line) for line in run.stdout or [])
            yield next(match.group() for match in found if match)
        finally:
            run.kill()


def settled(page: Page) -> list[int]:
    page.wait_for_timeout(200)
    expect(page.locator("#picture")).to_have_attribute("aria-busy", "false")
    return list(page.evaluate(PICTURE))


def drag(page: Page, right_button: bool) -> None:
    page.mouse.down(button="right" if right_button else "left")
    page.mouse.move(470, 270)
    page.mouse.up(button="right" if right_button else "left")


def check_controls(page: Page) -> None:
    home = settled(page)
    assert max(home) > 100, "the first frame is empty"
    controls = {
        "orbit": lambda: drag(page, right_button=False),
        "pan": lambda: drag(page, right_button=True),
        "zoom": lambda: page.mouse.wheel(0, 400),
        "fly": lambda: page.keyboard.press("w", delay=400),
        "cameras": lambda: page.keyboard.press("["),
    }
    for name, use in controls.items():
        page.mouse.move(400, 250)
        use()
        assert settled(page) != home, f"{name} changed nothing"
        page.click("#home")
        assert settled(page) == home, f"Reset did not undo {name}"
    page.click("#next")
    expect(page.locator("#camera")).to_have_text("camera 1 of 40")


def main() -> None:
    binary, *screenshot = sys.argv[1:]
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 520, "height": 340})
        errors: list[str] = []
        requests: list[str] = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))

        run = Path(folder, "<b>run")
        train: list[str | Path] = [binary, "train", TINY, "-o", run, "--downscale", "4"]
        with serving(*train, "--steps", "100000", "--view") as address:
            page.goto(address)
            expect(page.locator("#step")).to_contain_text("of 100000, loss 0.")
            expect(page.locator("#curve")).to_have_attribute("points", re.compile(" "))
            expect(page.locator("#picture")).to_have_attribute("width", "520")
        expect(page.locator("#numbers")).to_have_text("gausplat has stopped.")

        subprocess.run([*train, "--steps", "20", "--overwrite"], check=True, capture_output=True)
        with serving(binary, "view", run / "splats.ply") as address:
            page.goto(address)
            expect(page.locator("#title")).to_have_text(str(run / "splats.ply"))
            check_controls(page)
            for path in screenshot:
                settled(page)
                page.screenshot(path=path)
        assert not errors, errors
        assert all(url.startswith("http://127.0.0.1:") for url in requests), requests
    print("the viewer works")


if __name__ == "__main__":
    main()
