#!/usr/bin/env python3
"""Drive the viewer's page in headless Chromium, on finished models and on live runs.

scripts/check_viewer.py BINARY

Needs `chromium` on the PATH, and `pip install numpy pillow playwright`.
"""

import json
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import numpy as np
from playwright.sync_api import Browser, Page, expect

from browser import ROOM, browsing, call, write_room

TINY = Path(__file__).resolve().parent.parent / "assets" / "tiny"
# A coarse fingerprint of the picture.
PICTURE = """() => {
  const small = new OffscreenCanvas(16, 12).getContext("2d");
  small.drawImage(document.getElementById("picture"), 0, 0, 16, 12);
  return [...small.getImageData(0, 0, 16, 12).data].filter((_, i) => i % 4 < 3);
}"""


@contextmanager
def serving(
    *command: str | Path, port: str = "0", folder: Path | None = None
) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Runs gausplat and gives the address that it prints."""
    with subprocess.Popen(
        [*command, "--port", port],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
    ) as run:
        try:
            found = (re.search(r"http://\S+", line) for line in run.stdout or [])
            yield next(match.group() for match in found if match), run
        finally:
            run.kill()


@contextmanager
def forwarded(address: str) -> Iterator[str]:
    """Gives an address with another port, as `ssh -L` does."""

    def pump(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Tunnel(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", int(port_of(address)))) as far:
                threading.Thread(target=pump, args=(self.request, far), daemon=True).start()
                pump(far, self.request)

    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_address[1]}/"
        server.shutdown()


def port_of(address: str) -> str:
    return address.rstrip("/").rsplit(":", 1)[1]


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
    panel, stage = (page.locator(it).bounding_box() for it in ["aside", "#stage"])
    assert panel and stage and panel["x"] + panel["width"] <= stage["x"], (
        "the panel hides the render"
    )
    page.click("#crop summary")
    expect(page.locator("#command")).to_have_value(re.compile("--crop-box="))
    command = page.input_value("#command")
    page.get_by_label("Left").fill("-0.1")
    expect(page.locator("#command")).not_to_have_value(command)
    page.click("#crop summary")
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


def check_keys_after_controls(page: Page) -> None:
    page.click("#crop summary")
    for control, key in [(page.locator("#show"), "d"), (page.get_by_label("Turn"), "ArrowLeft")]:
        control.focus()
        value, before = control.input_value(), settled(page)
        page.keyboard.press(key, delay=400)
        assert settled(page) != before and control.input_value() == value, (
            f"{key} went to a control"
        )
    page.click("#crop summary")


def check_tools(browser: Browser, binary: str, room: Path) -> None:
    """The page's commands keep the viewer's flags, work, and replace nothing."""
    page, folder = browser.new_page(viewport={"width": 340, "height": 700}), room.parent

    def run(command: str, *flags: str) -> list[str]:
        expect(page.locator(command)).to_have_value(re.compile("--up -y --background white"))
        page.click(f"{command} + button")
        expect(page.locator(f"{command} + button")).to_have_text("Copied")
        words = shlex.split(page.input_value(command))
        call(binary, *words[1:], *flags, folder=folder)
        return words

    view = [binary, "view", room.name, "--up", "-y", "--background", "white"]
    with serving(*view, folder=folder) as (address, _), forwarded(address) as tunnel:
        page.goto(tunnel)
        expect(page.locator("#notice")).to_be_hidden()
        check_keys_after_controls(page)
        page.click("#crop summary")
        sides = np.array(run("#command")[-1].split(",")[3:6], float)
        assert np.allclose(np.sort(sides), np.sort(2.2 * ROOM), rtol=0.1), f"the box is {sides}"
        expect(page.locator("#command")).to_have_value(re.compile("-o cropped-2.ply"))
        page.click("#crop summary")

        page.click("#page summary")
        page.click("#mark")
        expect(page.locator("#page-command")).to_have_value(re.compile("--viewpoint="))
        run("#page-command")
        page.click("#page summary")

        page.click("#path summary")
        page.click("#add")
        page.mouse.move(5, 680)
        page.mouse.down()
        page.mouse.move(5 + 620, 680)
        page.mouse.up()
        page.click("#add")
        page.click("#preview")
        expect(page.locator("#preview")).to_have_text("Preview")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(folder / "camera-path.json")
        run("#film-command", "--size", "16x16")
        page.close()
    frames = json.loads((folder / "camera-path.json").read_text())["camera_path"]
    first, middle, last = (np.array(frames[it]["camera_to_world"][3:12:4]) for it in [0, 30, 60])
    assert np.linalg.norm(middle - (first + last) / 2) > 0.3 * np.linalg.norm(last - first), (
        "the film cuts through what it should go round"
    )
    assert frames[0]["fov"] > 80, "the film shows less than the tall window did"


def check_waiting(browser: Browser, binary: str, folder: Path) -> None:
    """The page is there while poses are still being found."""
    with serving(binary, "train", TINY / "images", "-o", folder / "bare", "--view") as (address, _):
        page = browser.new_page()
        page.goto(address)
        expect(page.locator("#notice")).to_have_text(re.compile(r"Before training: .*, \d+ of \d+"))
        page.close()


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


def check_viewer(browser: Browser, binary: str, run: Path) -> None:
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

    with serving(binary, "view", run / "splats.ply", port=port_of(address)):
        expect(page.locator("#title")).to_have_text(str(run / "splats.ply"))
        expect(page.locator("#done")).to_be_empty()
        expect(page.locator("#notice")).to_be_hidden()
        page.click("#home")
        check_controls(page)
        check_phone(browser, address)
    assert not errors, errors
    assert all(url.startswith(("http://127.0.0.1:", "blob:")) for url in requests), requests
    page.close()


def main() -> None:
    binary = str(Path(sys.argv[1]).resolve())
    with browsing() as (browser, folder):
        check_viewer(browser, binary, folder / "<b>run")
        check_tools(browser, binary, write_room(folder / "room"))
        check_waiting(browser, binary, folder)
    print("the viewer works")


if __name__ == "__main__":
    main()
