"""The local server of the page on which a gate's outlines are confirmed or clicked."""

import json
import secrets
import webbrowser
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Condition, Event, Thread
from types import TracebackType
from typing import Any

import numpy as np
from pydantic import ValidationError

from gateseg.core.errors import InputError
from gateseg.core.images import resize
from gateseg.core.progress import log
from gateseg.gates.project.marks import Marks
from gateseg.gates.project.page_content import Draft, describe, menus, review
from gateseg.gates.project.subject import Subject
from gateseg.gates.templates import fill
from gateseg.io.drawing import fit
from gateseg.io.images import encode_image

MAX_REQUEST_BYTES = 4000
LONGEST_SHOWN = 4096  # pixels of a photo's longer side; browsers refuse or crawl on much larger pictures
REPLY_SECONDS = 3  # that the command waits for its last word to reach the page


class ClickingPage:
    """Shows photos in turn on one page, which opens at the first `ask`.

    It is a context around the whole command, since the page says "saved" only once that has succeeded.
    """

    def __init__(self, steps: int, success: str) -> None:
        self._steps, self._success = steps, success
        # Loopback keeps other machines out, and the secret keeps out other users and the browser's other pages.
        self.address = f"/{secrets.token_urlsafe(16)}/"
        self._server: ThreadingHTTPServer | None = None
        self._changed, self.replied = Condition(), Event()
        self.status: dict[str, Any] = {"step": 0}
        """Its `phase` is marking, working, saved or failed."""
        self.jpeg = b""
        self._subject: Subject
        self._answer: tuple[Subject, np.ndarray]
        self._unsaved = ""

    def __enter__(self) -> "ClickingPage":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._server:
            return
        if self._unsaved:
            log.warning("The marks on %s were not saved. They were: %s", self._subject.path, self._unsaved)
        cause = str(error) if isinstance(error, InputError | OSError) else "the command was stopped."
        awaited = self.status["phase"] == "working"
        self.replied.clear()
        self._update(phase="failed" if error else "saved", message=cause if error else self._success)
        if awaited:
            self.replied.wait(REPLY_SECONDS)
        self._server.shutdown()
        self._server.server_close()

    def ask(self, subject: Subject, proposals: list[Marks]) -> tuple[Subject, np.ndarray]:
        """Show a photo, and wait for eight marks that make a gate. Return them, and the photo with what was chosen."""
        photo = subject.photo
        self._subject = subject
        self.jpeg = encode_image(resize(photo.pixels, fit(photo.size, min(max(photo.size), LONGEST_SHOWN))))
        self._update(phase="marking", step=self.status["step"] + 1, steps=self._steps, **describe(subject, proposals))
        first = not self._server
        if not self._server:
            self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
            Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{self._server.server_port}{self.address}"
        log.warning("Check the outlines of %s at %s (or press Ctrl-C, and type its corners).", subject.path, url)
        if first:
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with self._changed:
            while self.status["phase"] == "marking":
                self._changed.wait(0.5)  # on Windows, Ctrl-C does not end a wait
        return self._answer

    def check(self, draft: Draft) -> dict[str, Any]:
        """Return what a draft makes of the photo."""
        if not self._is_current(draft):
            return {"status": self.status}
        result = review(self._subject, draft)
        if self._is_current(draft):
            self._unsaved = result.get("options", "")
        return result

    def save(self, draft: Draft) -> dict[str, Any]:
        """Take a draft, unless it is refused. Return once the next photo is ready, or the command has an outcome."""
        with self._changed:
            if "face" not in (result := self.check(draft)):
                return result
            self._answer, self._unsaved = (self._subject.choosing(draft.choices), np.array(draft.points)), ""
            self._update(phase="working")
            self._changed.wait_for(lambda: self.status["phase"] != "working")
        return {"status": self.status}

    def _is_current(self, draft: Draft) -> bool:
        """Tell whether a draft is for the photo that is being marked, and not from a tab that was left open."""
        return (self.status["step"], self.status["phase"]) == (draft.step, "marking")

    def _update(self, **changes: Any) -> None:
        with self._changed:
            self.status = self.status | changes
            self._changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, page: ClickingPage, *args: Any) -> None:
        self.page = page
        with suppress(ConnectionError):  # the page was closed or reloaded
            super().__init__(*args)

    @property
    def route(self) -> str | None:
        path = self.path.partition("?")[0]
        return path.removeprefix(self.page.address) if path.startswith(self.page.address) else None

    def do_GET(self) -> None:
        if self.route == "":
            self.reply("text/html; charset=utf-8", fill("clicking.html", menus=menus()).encode())
        elif self.route == "status":
            self.reply_json({"status": self.page.status})
        elif self.route == "photo.jpg":
            self.reply("image/jpeg", self.page.jpeg)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.route not in ("check", "save") or not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            draft = Draft.model_validate_json(self.rfile.read(int(length)))
        except ValidationError:
            return self.reply_json(
                {"outlines": [], "error": "these marks cannot be read. Clear them, and start again."}
            )
        if self.route == "check":
            return self.reply_json(self.page.check(draft))
        result = self.page.save(draft)
        try:
            self.reply_json(result)
        finally:
            self.page.replied.set()

    def reply_json(self, result: dict[str, Any]) -> None:
        self.reply("application/json", json.dumps(result).encode())

    def reply(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
