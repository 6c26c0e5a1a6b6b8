"""The flight log: MCAP with JSON messages, written by a thread of its own."""

import base64
import json
import queue
import time
from pathlib import Path
from threading import Thread
from typing import Any, BinaryIO

import numpy as np

from gateseg.core.extras import require
from gateseg.core.images import to_bytes
from gateseg.core.progress import log
from gateseg.flight.commands import Command, Velocity
from gateseg.io.images import encode_image

FORMAT_VERSION = 1
LIBRARY = "gateseg"  # in the file's header
BACKLOG = 5000  # messages, or half a minute, that may wait for the disk before any is dropped
CHUNK_BYTES = 2**15  # under a second's worth, which is what a killed process loses
_NUMBER, _INTEGER, _TEXT = {"type": "number"}, {"type": "integer"}, {"type": "string"}
_TOPICS: dict[str, tuple[str, dict[str, Any]]] = {
    "/mask": (
        "foxglove.CompressedImage",
        {
            "timestamp": {"type": "object", "properties": {"sec": _INTEGER, "nsec": _INTEGER}},
            "frame_id": _TEXT,
            "data": {"type": "string", "contentEncoding": "base64"},
            "format": _TEXT,
        },
    ),
    "/timing": ("gateseg.Timing", dict.fromkeys(["detector_ms", "policy_ms", "send_ms", "frame_age_ms"], _NUMBER)),
    "/link": ("gateseg.Link", {"ack_ms": _NUMBER}),
    "/state": ("gateseg.State", {"state": _TEXT, "reason": _TEXT}),
}
_VECTOR = {"type": "array", "items": _NUMBER}
_COMMANDS: dict[type, tuple[str, dict[str, Any]]] = {
    Command: ("gateseg.Command", {"thrust": _NUMBER, "body_rates": _VECTOR, "state": _TEXT}),
    Velocity: ("gateseg.Velocity", {"velocity": _VECTOR, "yaw_rate": _NUMBER, "state": _TEXT}),
}


class FlightLog:
    """Takes messages without ever waiting. The file is written in place, so that a killed process leaves most of it."""

    def __init__(self, path: Path, about: dict[str, Any], command: type[Command | Velocity] = Command) -> None:
        self.path, self.dropped = path, 0
        self._topics = _TOPICS | {"/command": _COMMANDS[command]}
        self._mcap = require("mcap.writer", "flight")
        self._epoch = time.time() - time.monotonic()
        self._queue: queue.SimpleQueue[tuple[str, float, Any] | None] = queue.SimpleQueue()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._thread = Thread(target=self._write, args=(path.open("wb"), about), daemon=True)
        self._thread.start()

    def add(self, topic: str, when: float, message: dict[str, Any] | np.ndarray) -> None:
        """Queue a message, or a mask or the first of several maps, with its time on `time.monotonic`."""
        if self._queue.qsize() < BACKLOG and self._thread.is_alive():
            self._queue.put((topic, when, message))
        else:
            self.dropped += 1

    def close(self) -> None:
        """Write the rest, and the index."""
        self._queue.put(None)
        self._thread.join()

    def _write(self, file: BinaryIO, about: dict[str, Any]) -> None:
        try:
            with file:
                writer = self._mcap.Writer(file, CHUNK_BYTES)
                writer.start(library=LIBRARY)
                facts = about | {"format_version": FORMAT_VERSION}
                writer.add_metadata("gateseg", {key: str(value) for key, value in facts.items()})
                channels = {}
                for topic, (name, fields) in self._topics.items():
                    schema = json.dumps({"title": name, "type": "object", "properties": fields}).encode()
                    channels[topic] = writer.register_channel(
                        topic, "json", writer.register_schema(name, "jsonschema", schema)
                    )
                while entry := self._queue.get():
                    stamp = round((self._epoch + entry[1]) * 1e9)
                    writer.add_message(channels[entry[0]], stamp, _encode(entry[2], stamp), stamp)
                    file.flush()
                writer.finish()
        except OSError as error:
            log.warning("%s: the log has stopped (%s). The flight goes on.", self.path, error)


def _encode(message: dict[str, Any] | np.ndarray, stamp: int) -> bytes:
    if isinstance(message, np.ndarray):
        picture = to_bytes(message[0]) if message.ndim == 3 else message
        message = {
            "timestamp": {"sec": stamp // 10**9, "nsec": stamp % 10**9},
            "frame_id": "camera",
            "data": base64.b64encode(encode_image(picture, ".png")).decode(),
            "format": "png",
        }
    return json.dumps(message, default=np.ndarray.tolist).encode()
