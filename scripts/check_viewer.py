#!/usr/bin/env python3
"""Drive the viewer's page in headless Chromium, on a finished model and on a live run, and
open the pages that `convert` writes.

scripts/check_viewer.py BINARY [SCREENSHOT.png]

Needs `chromium` on the PATH, and `pip install playwright`.
"""

import base64
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

TINY = Path(__file__).resolve().parent.parent / "assets" / "tiny"
PATIENCE_MS = 180_000
# A coarse fingerprint of the picture.
PICTURE = """() => {
  const small = new OffscreenCanvas(16, 12).getContext("2d");
  small.drawImage(document.getElementById("picture"), 0, 0, 16, 12);
  return [...small.getImageData(0, 0, 16, 12).data].filter((_, i) => i % 4 < 3);
}"""
# The share of a screenshot's pixels that have a colour, which the viewer's own parts do not.
COLOURFUL = """async (url) => {
  const small = new OffscreenCanvas(32, 24).getContext("2d");
  small.drawImage(await createImageBitmap(await (await fetch(url)).blob()), 0, 0, 32, 24);
  const data = small.getImageData(0, 0, 32, 24).data;
  const spread = (i) => Math.max(...data.slice(i, i + 3)) - Math.min(...data.slice(i, i + 3));
  return Array.from({ length: 768 }, (_, i) => spread(4 * i)).filter((it) => it > 25).length / 768;
}"""


@contextmanager
def serving(*command: str | Path, port: str = "0") -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Runs gausplat and gives the address that it prints."""
    with subprocess.Popen(
        [*command, "--port", port],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        try:
            found = (re.search(r"http://\S+", line) for line in run.stdout or [])
            yield next(match.group() for match in found if match), run
        finally:
            run.kill()


def call(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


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
    expect(page.locator("#camera")).to_have_text("00.jpg, held out (1 of 40)")
    page.select_option("#compare", "beside")
    expect(page.locator("#photo")).to_have_js_property("naturalWidth", 320)
    page.select_option("#compare", "")
    page.mouse.move(400, 250)
    drag(page, right_button=False)
    expect(page.locator("#camera")).to_be_empty()
    moved = settled(page)
    page.reload()
    expect(page.locator("#notice")).to_be_hidden()
    assert settled(page) == moved, "a reload lost the view"
    page.select_option("#show", "normals")
    assert settled(page) != moved, "normals look as colours do"
    page.select_option("#show", "colour")


def check_tools(page: Page, binary: str, splats: Path) -> None:
    """The crop box's command and the saved path both work."""
    page.click("#crop summary")
    expect(page.locator("#command")).to_have_value(re.compile("--crop-box="))
    box = page.input_value("#command").split()[-1]
    call(binary, "convert", splats, splats.with_name("cropped.ply"), box)
    assert splats.with_name("cropped.ply").stat().st_size < splats.stat().st_size
    page.click("#crop summary")
    page.click("#path summary")
    for button in ["#add", "#home", "#add"]:
        page.click(button)
    with page.expect_download() as download:
        page.click("#save")
    frames = splats.with_name("frames")
    call(binary, "render", splats, "--path", download.value.path(), "--size", "16x9", "-o", frames)
    assert len(list(frames.iterdir())) == 61


def check_phone(browser: Browser, address: str) -> None:
    phone = browser.new_page(
        viewport={"width": 200, "height": 400},
        device_scale_factor=2,
        is_mobile=True,
        has_touch=True,
    )
    phone.goto(address)
    expect(phone.locator("#picture")).to_have_attribute("width", "400")
    expect(phone.locator("#home")).to_be_hidden()
    phone.tap("#title")
    phone.tap("#help summary")
    expect(phone.get_by_text("pinch")).to_be_visible()
    button = phone.locator("#next").bounding_box()
    assert button and min(button["width"], button["height"]) >= 44
    phone.close()


def check_viewer(browser: Browser, binary: str, run: Path, screenshots: list[str]) -> None:
    page = browser.new_page(viewport={"width": 520, "height": 340})
    errors: list[str] = []
    requests: list[str] = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    train: list[str | Path] = [binary, "train", TINY, "-o", run, "--downscale", "4", "--eval"]
    with serving(*train, "--steps", "150", "--max-splats", "4000", "--view") as (address, server):
        page.goto(address)
        expect(page.locator("#step")).to_contain_text("of 150, loss 0.")
        server.send_signal(signal.SIGSTOP)
        expect(page.locator("#notice")).to_contain_text("not answering")
        server.send_signal(signal.SIGCONT)
        expect(page.locator("#curve")).to_have_attribute("points", re.compile(" "))
        expect(page.locator("#done")).to_contain_text(
            re.compile(r"Done\..*PSNR.*splats\.ply", re.DOTALL)
        )
    expect(page.locator("#notice")).to_have_text("gausplat has stopped.")

    port = address.rstrip("/").rsplit(":", 1)[1]
    with serving(binary, "view", run / "splats.ply", port=port):
        expect(page.locator("#title")).to_have_text(str(run / "splats.ply"))
        expect(page.locator("#done")).to_be_empty()
        expect(page.locator("#notice")).to_be_hidden()
        page.click("#home")
        for path in screenshots:
            settled(page)
            page.screenshot(path=path)
        check_controls(page)
        check_tools(page, binary, run / "splats.ply")
        check_phone(browser, address)
    assert not errors, errors
    assert all(url.startswith(("http://127.0.0.1:", "blob:")) for url in requests), requests
    page.close()


def check_page(browser: Browser, address: str, title: str) -> None:
    context = browser.new_context(
        viewport={"width": 320, "height": 240}, offline=address.startswith("file:")
    )
    page, judge = context.new_page(), browser.new_page()
    page.goto(address)
    expect(page).to_have_title(title)
    for _ in range(60):
        shot = base64.b64encode(page.screenshot(timeout=PATIENCE_MS)).decode()
        if judge.evaluate(COLOURFUL, f"data:image/png;base64,{shot}") > 0.1:
            return context.close()
        page.wait_for_timeout(1000)
    raise AssertionError(f"{address} shows no splats")


def check_pages(browser: Browser, binary: str, run: Path) -> None:
    title, web = "</title><script>&amp;", run / "web"
    call(binary, "convert", run / "splats.ply", run / "page.html", "--title", title)
    check_page(browser, (run / "page.html").as_uri(), title)
    call(binary, "convert", run / "splats.ply", web / "lod-meta.json", "--page")
    files = partial(SimpleHTTPRequestHandler, directory=web)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        check_page(browser, f"http://127.0.0.1:{server.server_port}/", "web")
        server.shutdown()


def main() -> None:
    binary, *screenshots = sys.argv[1:]
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        run = Path(folder, "<b>run")
        check_viewer(browser, binary, run, screenshots)
        check_pages(browser, binary, run)
    print("the viewer and the pages work")


if __name__ == "__main__":
    main()
