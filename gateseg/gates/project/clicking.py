"""A local page on which to click a gate's corners."""

import secrets
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.progress import log
from gateseg.gates.project.gate_photo import cut_face, parse_corners
from gateseg.gates.templates import fill
from gateseg.io.images import encode_image, load_image

MAX_ANSWER_BYTES = 1000


def click_corners(photo: Path) -> tuple[str, str]:
    """Show a photo in the browser, wait for its corners, and return the outer and inner ones as `init` takes them."""
    image = load_image(photo)
    # Loopback keeps other machines out, and the secret keeps out other users and any page that the browser has open.
    address = f"/{secrets.token_urlsafe(16)}/"
    files = {
        address: ("text/html; charset=utf-8", fill("clicking.html", name=photo.name).encode(errors="replace")),
        f"{address}photo.jpg": ("image/jpeg", encode_image(image)),
    }
    answers: Queue[tuple[str, str]] = Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path not in files:
                return self.send_error(HTTPStatus.NOT_FOUND)
            self.reply(HTTPStatus.OK, *files[self.path])

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if self.path != address or not length.isdecimal() or int(length) > MAX_ANSWER_BYTES:
                return self.send_error(HTTPStatus.NOT_FOUND)
            outer, _, inner = self.rfile.read(int(length)).decode(errors="replace").partition("\n")
            try:
                cut_face(image, parse_corners(outer, "outer corners"), parse_corners(inner, "inner corners"))
            except InputError as error:
                return self.reply(HTTPStatus.BAD_REQUEST, "text/plain; charset=utf-8", str(error).encode())
            self.reply(HTTPStatus.OK, "text/plain", b"Saved. You can close this page.")
            answers.put((outer, inner))

        def reply(self, status: HTTPStatus, kind: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}{address}"
        log.warning("Click the corners of %s at %s (or press Ctrl-C, and type them).", photo, url)
        Thread(target=webbrowser.open, args=[url], daemon=True).start()
        try:
            outer, inner = answers.get()
        finally:
            server.shutdown()
    log.info('The corners are: --outer "%s" --inner "%s"', outer, inner)
    return outer, inner
