"""MSP version 1 on a port: its frames, and which requests are still unanswered."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from operator import xor
from typing import NamedTuple, TypeVar

from gateseg.core.errors import InputError
from gateseg.flight.links.base import ANSWER_SECONDS
from gateseg.flight.links.ports import Port

RETRY_SECONDS = 0.1  # of silence, after which the unanswered requests count as lost
T = TypeVar("T")


def request(code: int, payload: bytes = b"") -> bytes:
    """Return a frame."""
    body = bytes([len(payload), code]) + payload
    return b"$M<" + body + bytes([reduce(xor, body)])


def take_replies(buffer: bytearray) -> Iterator[tuple[int, bytes]]:
    """Remove the whole replies from a buffer, and yield the code and payload of each. Noise is dropped."""
    while (start := buffer.find(b"$M>")) >= 0:
        del buffer[:start]
        if len(buffer) < 6 or len(buffer) < 6 + buffer[3]:
            return
        body = bytes(buffer[3 : 6 + buffer[3]])
        valid = not reduce(xor, body)
        del buffer[: 3 + len(body) * valid]
        if valid:
            yield body[1], body[2:-1]
    del buffer[:-2]


class Request(NamedTuple):
    """A request that has been written."""

    code: int
    time: float


class MspClient:
    """Matches replies to requests. Betaflight answers in order, one for each tick of `serial_update_rate_hz`."""

    def __init__(self, port: Port) -> None:
        self.port, self._buffer = port, bytearray()
        self.unanswered: deque[Request] = deque()
        self.heard = 0.0
        """When the last reply was read."""

    def write(self, code: int, payload: bytes, since: float) -> None:
        """Send a request, whose lag counts from `since`."""
        self.port.write(request(code, payload))
        self.unanswered.append(Request(code, since))

    def read(self, now: float) -> Iterator[tuple[Request, bytes]]:
        """Yield the requests that have been answered, and their replies."""
        for code, payload in self._replies():
            self.heard = now
            if any(sent.code == code for sent in self.unanswered):
                while (sent := self.unanswered.popleft()).code != code:  # earlier requests were lost
                    pass
                yield sent, payload

    def forget_lost(self, now: float) -> None:
        """Give up on requests after a silence, so that sending resumes: the line may still work in that direction."""
        if self.unanswered and now - max(self.heard, self.unanswered[0].time) > RETRY_SECONDS:
            self.unanswered.clear()

    def ask(self, code: int, payload: bytes = b"") -> bytes:
        """Wait for a reply, before the flight."""
        self.port.write(request(code, payload))
        return self._await(lambda: dict(self._replies()).get(code))

    def ask_cli(self, commands: list[str]) -> str:
        """Run CLI commands between STX and ETX, which needs no restart. It is ignored while the drone is armed."""

        def answer() -> str | None:
            self._buffer += self.port.read()
            whole = re.search(b"\x02(.*)\x03", self._buffer, re.DOTALL)
            return whole[1].decode(errors="replace") if whole else None

        self.port.write(b"\x02" + "".join(f"{command}\n" for command in commands).encode() + b"\x03")
        text = self._await(answer)
        self._buffer.clear()
        return text

    def _await(self, answer: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + ANSWER_SECONDS
        while (found := answer()) is None:
            if time.monotonic() > deadline:
                raise InputError(
                    f"{self.port.name}: Betaflight does not answer. Check the baud rate, and that MSP is on there."
                )
            time.sleep(0.001)
        return found

    def _replies(self) -> Iterator[tuple[int, bytes]]:
        self._buffer += self.port.read()
        return take_replies(self._buffer)
