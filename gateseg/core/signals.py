"""Stopping on a signal: unwind as for Ctrl-C, and never exit as if the work were done."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

REPEAT_SECONDS = 2  # `timeout` and job schedulers signal both a process and its group
_received: list[int] = []


def termination_signals() -> list[int]:
    """Return the signals that ask a process to end, without any that it was started to ignore, as by nohup."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    """Handle these signals for a while. Python allows that only in the main thread."""
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def stop_event(numbers: Iterable[int]) -> Iterator[threading.Event]:
    """Yield an event that these signals set, for a loop that stops at a point of its choosing.

    Ctrl-C is the usual end of such a loop. Any other signal still decides the command's exit status.
    """
    stop = threading.Event()

    def request(number: int, _: Any) -> None:
        if number != signal.SIGINT:
            _received.append(number)
        if not stop.is_set():
            stop.set()

    with handling(numbers, request):
        yield stop


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Defer termination signals. Yield the list of those received, and raise the first again at the end."""
    pending: list[int] = []
    try:
        with handling(termination_signals(), lambda number, _: pending.append(number)):
            yield pending
    finally:
        if pending:
            signal.raise_signal(pending[0])


@contextmanager
def exiting_on_signals(overwriting: bool = False) -> Iterator[None]:
    """Raise KeyboardInterrupt on a termination signal, and then exit with 128 plus its number, as shells do."""
    raised: list[float] = []

    def interrupt(number: int, _: Any) -> None:
        _received.append(number)
        if not raised or time.monotonic() - raised[-1] > REPEAT_SECONDS:
            raised.append(time.monotonic())
            raise KeyboardInterrupt

    _received.clear()
    try:
        with handling(termination_signals(), interrupt):
            yield
    finally:
        if _received:  # even if a library has swallowed or replaced the KeyboardInterrupt
            keep = ", without --overwrite to keep what it has saved" * overwriting
            advice = f" Run the same command again to go on{keep}." if raised else ""
            print(f"Stopped by {signal.Signals(_received[0]).name}.{advice}", file=sys.stderr)
            sys.exit(128 + _received[0])
