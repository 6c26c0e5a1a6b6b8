"""The clicking page, in a real browser."""

import re
import shlex
import signal
import subprocess
import sys
import webbrowser
from concurrent.futures import Future
from queue import Queue
from threading import Thread
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
import pytest

from gateseg import InputError
from gateseg.gates.project import init as command
from gateseg.gates.project.init import GivenPhoto, init
from gateseg.geometry.gates import Gate

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)
BORDER = 0.25, 0.5, 0.25, 0.25


class User:
    """Works the page, in the pixels of a 640x480 photo."""

    def __init__(self, page, url, result=None):
        self.page, self.url, self.result, self.errors = page, url, result, []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.set_viewport_size({"width": 900, "height": 600})  # so that the photo is shown scaled
        page.goto(url)
        expect(page.locator("#hint")).not_to_be_empty()

    def on_screen(self, points):
        box = self.page.locator("#photo").bounding_box()
        return (np.array(points, float) + 0.5) * box["width"] / 640 + (box["x"], box["y"])

    def marks(self):
        """Return where the marks are drawn on the photo."""
        drawn = self.page.evaluate(
            """[...document.querySelectorAll("circle")].map(mark => mark.getBoundingClientRect())
            .map(box => [box.x + box.width / 2, box.y + box.height / 2])"""
        )
        origin, unit = self.on_screen([[0, 0], [1, 1]])
        return (np.reshape(drawn, (-1, 2)) - origin) / (unit - origin)

    def click(self, *rings):
        for x, y in self.on_screen(np.vstack(rings)).tolist():
            self.page.mouse.click(x, y)

    def drag(self, start, end):
        start, end = self.on_screen([start, end]).tolist()
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def sees(self, where, text):
        expect(self.page.locator(where)).to_contain_text(text)
        expect(self.page.locator(where)).to_be_visible()

    def save(self):
        self.page.click("#save")
        self.sees("#outcome", "Saved.")
        assert not self.errors
        return Gate.load(self.result.result(30).parent / "gate.yaml")


@pytest.fixture
def start(page, tmp_path, blue_gate, detected, monkeypatch):
    """Return a function that runs `init` on the blue gate, and opens its page."""
    urls = Queue()
    monkeypatch.setattr(webbrowser, "open", urls.put)
    monkeypatch.setattr(command, "preview", lambda *_: np.zeros((8, 8, 3), np.uint8))  # most of the command's time

    def run(result, photos):
        try:
            result.set_result(init(tmp_path / "project", [GivenPhoto(blue_gate.path)] * photos, opening=(2, 1)))
        except Exception as error:
            result.set_exception(error)

    def open_page(photos=1):
        Thread(target=run, args=[result := Future(), photos], daemon=True).start()
        return User(page, urls.get(timeout=60), result)

    return open_page


def test_a_proposal_shows_its_face_and_needs_only_saving(start, page, blue_gate, detected, tmp_path):
    detected((blue_gate.inner + 4, "rectangle"))
    user = start()
    user.sees("#name", blue_gate.path.name)
    user.sees("#summary", "frame panel")
    colours = page.evaluate(
        """async () => {
            const face = document.getElementById("face"), pen = new OffscreenCanvas(10, 10).getContext("2d");
            await face.decode();
            pen.drawImage(face, 0, 0, 10, 10);
            return [[5, 1], [5, 5]].map(([x, y]) => [...pen.getImageData(x, y, 1, 1).data].slice(0, 3));
        }"""
    )
    assert np.array(colours) == pytest.approx(np.array([[0, 0, 200], [128] * 3]), abs=12)
    assert not (tmp_path / "project/gate.yaml").exists() and user.url.startswith("http://127.0.0.1:")
    with pytest.raises(HTTPError, match="404"):
        urlopen(urljoin(user.url, "/photo.jpg"))
    page.select_option("#frame", "cloth")
    user.sees("#summary", "frame cloth")
    gate = user.save()
    assert gate.frame == "cloth" and gate.border == pytest.approx(BORDER, abs=0.02)


def test_either_order_and_work_and_undo_that_survive_a_reload(start, page, blue_gate):
    user = start()
    user.sees("#hint", "No gate was found")
    user.click(blue_gate.inner[::-1], [[300, 250]])
    page.select_option("#support", "hanging")
    page.reload()
    user.sees("#hint", "5 of 8")
    page.keyboard.press("Control+z")
    expect(page.locator("#support")).to_have_value("")
    page.click("#undo")
    assert user.marks() == pytest.approx(blue_gate.inner[::-1], abs=0.2)
    page.click("#clear")
    page.click("#undo")
    page.click("#redo")
    user.sees("#hint", "0 of 8")
    page.click("#undo")
    user.click(blue_gate.outer)
    assert user.save().border == pytest.approx(BORDER, abs=0.005)


def test_dragging_zoom_and_arrow_keys(start, page, blue_gate):
    user = start()
    first = blue_gate.outer[0]
    user.click([first + 30, first + 40])  # a click beside a mark adds another
    user.drag(first + 42, blue_gate.inner[0] + 2)  # both are in reach, and the nearer moves
    user.drag(first + 27, first - 3)
    assert user.marks() == pytest.approx(np.array([first, blue_gate.inner[0]]), abs=0.2)
    user.click(blue_gate.outer[1:], blue_gate.inner[1:3], blue_gate.inner[3] + (11, -1))
    before, marks = user.on_screen([first, first + 1]), user.marks()
    page.mouse.move(*before[0].tolist())
    page.mouse.wheel(0, -700)
    page.wait_for_function("document.getElementById('photo').getBoundingClientRect().width > 1500")
    assert user.on_screen(first) == pytest.approx(before[0], abs=4.5)  # what is under the pointer stays there
    user.drag(first + np.array([60, 5]), first + np.array([40, 5]))  # away from the marks, it pans
    assert user.on_screen(first)[0] < before[0, 0] - 40 and user.marks() == pytest.approx(marks, abs=0.05)
    for key in "Shift+ArrowLeft", "ArrowLeft", "ArrowDown", "0":
        page.keyboard.press(key)
    assert user.marks()[7] == pytest.approx(blue_gate.inner[3], abs=0.2)
    assert user.on_screen(first) == pytest.approx(before[0], abs=1)
    assert user.save().border == pytest.approx(BORDER, abs=0.005)


def test_what_the_command_would_refuse_is_shown_on_the_picture(start, page, blue_gate):
    user = start()
    user.click(blue_gate.outer, blue_gate.inner + np.array([60, 0]))
    user.sees("#error", "must lie inside the outer one")
    error, picture = (page.locator(part).bounding_box() for part in ("#error", "main"))
    assert all(picture[axis] <= error[axis] <= picture[axis] + 200 for axis in "xy")
    expect(page.locator("#save")).to_be_disabled()
    page.click("#clear")
    expect(page.locator("#error")).to_be_hidden()
    user.click(blue_gate.outer / 6 + 200, blue_gate.inner / 6 + 200)
    user.sees("#error", "pixels across")
    page.click("#clear")
    user.click(blue_gate.outer, blue_gate.inner)
    page.select_option("#columns", "2")
    page.select_option("#support", "posts")
    user.sees("#error", "next column's opening")
    page.click("#undo")
    assert user.save().columns == 2


def test_photos_follow_each_other_and_a_late_failure_is_not_called_saved(start, page, blue_gate, monkeypatch):
    def fail(*_):
        raise InputError("the <i>disk</i> is full.")

    monkeypatch.setattr(command, "preview", fail)
    user = start(photos=2)
    for step in "1 of 2", "2 of 2":
        user.sees("#name", step)
        user.sees("#hint", "0 of 8")
        user.click(blue_gate.outer, blue_gate.inner)
        page.click("#save")
    user.sees("#outcome", "Nothing was saved: the <i>disk</i> is full.")
    user.sees("#options", '--outer "100,60 520,110 500,400 90,420"')
    assert isinstance(user.result.exception(30), InputError)


def test_a_refusal_comes_before_the_page_opens(cli, tmp_path, blue_gate, monkeypatch):
    monkeypatch.setattr(command.ClickingPage, "ask", lambda *_: pytest.fail("the page opened"))
    (tmp_path / "gate.yaml").write_text("mine")
    assert "gate.yaml is in the way" in cli("init", tmp_path, "--gate-photo", blue_gate.path).err
    photos = "--gate-photo", blue_gate.path, "--gate-photo", tmp_path / "gone.jpg"
    assert "gone.jpg: no such file" in cli("init", tmp_path / "project", *photos).err


def test_when_the_command_is_stopped_the_page_says_so_and_the_marks_are_kept(
    cli, page, tmp_path, blue_gate, monkeypatch
):
    monkeypatch.setenv("BROWSER", "true")  # the test's browser opens the page, not the desktop's
    arguments = ["init", tmp_path / "project", "--gate-photo", blue_gate.path, "--opening", "2x1"]
    with subprocess.Popen([sys.executable, "-m", "gateseg", *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            user = User(page, next(word for word in process.stderr.readline().split() if word.startswith("http")))
            if len(user.marks()):  # the bundled model's
                page.click("#clear")
            page.select_option("#shape", "rectangle")
            user.click(blue_gate.outer, blue_gate.inner)
            expect(page.locator("#save")).to_be_enabled()
            process.send_signal(signal.SIGTERM)
            printed = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    expect(page.locator("#outcome")).to_contain_text(re.compile("The command has ended|the command was stopped"))
    expect(page.locator("#save")).to_be_disabled()
    options = page.locator("#options").inner_text()
    assert options in printed and not (tmp_path / "project").exists()
    assert cli(*arguments, *shlex.split(options)).code == 0
    assert Gate.load(tmp_path / "project/gate.yaml").border == pytest.approx(BORDER, abs=0.005)
