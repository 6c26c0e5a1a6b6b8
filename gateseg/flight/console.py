"""The operator's terminal and signals, neither of which may hold up a flight."""

import os
import select
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from gateseg.core.signals import handling, stop_event


class Keyboard:
    """Lines typed on standard input."""

    def __init__(self, descriptor: int = 0) -> None:
        self._open, self._text = [descriptor], b""

    def lines(self) -> list[str]:
        """Return those that are complete, without waiting."""
        try:
            for descriptor in select.select(self._open, [], [], 0)[0]:
                typed = os.read(descriptor, 1024)
                self._open, self._text = self._open if typed else [], self._text[-1024:] + typed
        except OSError:  # there is no terminal, or this is a background job
            self._open = []
        *lines, self._text = self._text.split(b"\n")
        return [line.decode(errors="replace") for line in lines]


@contextmanager
def stop_signal() -> Iterator[Event]:
    """Yield an event that is set by any signal that would have ended or suspended the process."""
    names = "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGUSR1", "SIGUSR2"
    numbers = [getattr(signal, name) for name in names]
    # A background job that touched the terminal would be suspended too.
    with handling([signal.SIGTTIN, signal.SIGTTOU], signal.SIG_IGN), stop_event(numbers) as stop:
        yield stop
