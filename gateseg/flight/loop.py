"""A flight. The feed, the detector and the policy each have a thread, and the caller's runs the failsafe.

So a network that hangs stops nothing but its own thread, and the policy keeps its rate whatever the video's.
"""

import gc
import math
import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Thread
from typing import Any, Protocol

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.progress import log
from gateseg.flight.console import Keyboard
from gateseg.flight.failsafe import FLYING, OPERATOR, PILOT, READY, SAFE, Failsafe, Limits, Perception, PolicyStep
from gateseg.flight.links.base import NEUTRAL_SECONDS, Link
from gateseg.flight.log import FlightLog
from gateseg.io.video.feed import Feed

WATCH_SECONDS = 0.004  # between checks, when nothing happens
SIGNAL, FILE_END, TIME_UP = "a signal ended it", "the video ended", "the time is up"
_NORMAL_ENDINGS = PILOT, OPERATOR, SIGNAL, FILE_END, TIME_UP
_KEPT_STEPS = 30_000  # for the summary's percentiles


class Agent(Protocol):
    """A policy, stepped at `rate_hz` on the model's newest output."""

    rate_hz: float

    def reset(self) -> None:
        """Forget the flight so far."""

    def act(self, mask: np.ndarray, /) -> Any:
        """Return the command for the link."""


class Flight:
    """Runs a model and an agent on a feed, through the failsafe, to a link."""

    def __init__(
        self,
        feed: Feed,
        see: Callable[[Any], np.ndarray],
        agent: Agent,
        link: Link,
        limits: Limits,
        flight_log: FlightLog,
        source_name: str = "video",
    ) -> None:
        """`see` turns the feed's frames or poses into masks, and `source_name` names it in messages."""
        self.feed, self.see, self.agent, self.log = feed, see, agent, flight_log
        self.period = 1 / agent.rate_hz
        self.failsafes: list[str] = []
        self.frames = self.steps = self.flown = 0
        self._timings: deque[tuple[float, float]] = deque(maxlen=_KEPT_STEPS)
        self._lags: deque[float] = deque(maxlen=_KEPT_STEPS)
        self._events: queue.SimpleQueue[Perception | PolicyStep | Exception] = queue.SimpleQueue()
        self._perception: Perception | None = None
        self._done = Event()
        self._printer = ThreadPoolExecutor(1)  # a terminal can block
        self._last_state = ""
        self.failsafe = Failsafe(link, limits, self.period, time.monotonic(), self._tell, source_name)

    def run(self, keyboard: Keyboard, stop: Event, seconds: float = math.inf) -> dict[str, Any]:
        """Fly until `stop` is set, the time or the file ends, or the port fails. It always ends in the safe state."""
        workers = [Thread(target=work, daemon=True) for work in (self._run_model, self._run_policy)]
        start, ending = time.monotonic(), "an error ended it"
        try:
            gc.freeze()  # a collection that went through every imported module would stall the loop
            for worker in workers:
                worker.start()
            while not (reason := self._reason_to_end(stop, time.monotonic() - start > seconds)):
                self._supervise(keyboard)
            ending = reason
        except OSError as error:
            ending = f"the port failed ({error})"
        finally:
            self._shut_down(ending)
            gc.unfreeze()
            for worker in workers:
                worker.join(1)
            self._printer.shutdown()
        if not self.frames and self.feed.error:
            raise self.feed.error
        return self._summary(ending)

    def _reason_to_end(self, stop: Event, time_up: bool) -> str | None:
        if self.feed.ended:
            return f"its source failed ({self.feed.error})" if self.feed.error else FILE_END
        return SIGNAL if stop.is_set() else TIME_UP if time_up else None

    def _supervise(self, keyboard: Keyboard) -> None:
        events = []
        with suppress(queue.Empty):
            events.append(self._events.get(timeout=WATCH_SECONDS))
        events += [self._events.get() for _ in range(self._events.qsize())]
        failsafe, now = self.failsafe, time.monotonic()
        for event in events:
            if isinstance(event, Perception):
                self.frames += 1
                failsafe.on_perception(event)
            elif isinstance(event, PolicyStep):
                failsafe.on_step(event, now)
            elif isinstance(event, InputError) and not self.frames:  # such as a video that does not fit the camera
                raise event
            else:
                failsafe.failed(f"there is an error: {type(event).__name__}: {event}".rstrip("."), now)
        for line in keyboard.lines():
            failsafe.on_line(line, now)
        newest = self.feed.newest
        failsafe.update(now, newest.time if newest else -math.inf)
        for event in events:
            self._record(event, time.monotonic())

    def _shut_down(self, ending: str) -> None:
        self._done.set()
        start = time.monotonic()
        if self.failsafe.state == SAFE and ending not in _NORMAL_ENDINGS:
            self.failsafes.append(ending)
        self.failsafe.trip(ending, start)
        while (now := time.monotonic()) < start + NEUTRAL_SECONDS:
            with suppress(OSError):
                self.failsafe.send(now)
                self.failsafe.link.poll(now)
            time.sleep(self.period)

    def _run_model(self) -> None:
        reading = None
        while not self._done.is_set():
            if newer := self.feed.after(reading):
                reading, start = newer, time.monotonic()
                try:
                    self._perception = Perception(
                        self.see(newer.value), newer.time, newer.changed, time.monotonic() - start
                    )
                    self._events.put(self._perception)
                except Exception as error:
                    self._events.put(error)

    def _run_policy(self) -> None:
        due = time.monotonic()
        while not self._done.wait(due - time.monotonic()):
            if perception := self._perception:
                start = time.monotonic()
                try:
                    # It is reset at every step until it engages, so a flight starts with a fresh recurrent state.
                    if first := self.failsafe.state == READY:
                        self.agent.reset()
                    command, now = self.agent.act(perception.mask), time.monotonic()
                    self._events.put(PolicyStep(command, perception, now, first, now - start))
                except Exception as error:
                    self._events.put(error)
            # Missed steps are skipped: a burst of them would run the policy's memory ahead of the drone.
            due += self.period * (1 + (time.monotonic() - due) // self.period)

    def _record(self, event: Perception | PolicyStep | Exception, now: float) -> None:
        if isinstance(event, Perception):
            self.log.add("/mask", now, event.mask)
        elif isinstance(event, PolicyStep):
            state, age = self.failsafe.state, now - event.perception.time
            self.steps, self.flown = self.steps + 1, self.flown + (state == FLYING)
            self._timings.append((now, age))
            self.log.add("/command", now, vars(event.command) | {"state": state})
            if (lag := self.failsafe.link.lag) is not None:
                self._lags.append(lag)
                self.log.add("/link", now, {"ack_ms": round(1e3 * lag, 3)})
            stages = {"detector": event.perception.seconds, "policy": event.seconds, "send": now - event.time}
            self.log.add(
                "/timing", now, {f"{k}_ms": round(1e3 * v, 3) for k, v in (stages | {"frame_age": age}).items()}
            )

    def _tell(self, state: str, reason: str) -> None:
        self.log.add("/state", time.monotonic(), {"state": state, "reason": reason})
        if state == SAFE and self._last_state != SAFE and reason not in _NORMAL_ENDINGS:
            self.failsafes.append(reason)
        self._last_state = state
        if state == SAFE:
            line = f"SAFE: {reason}." + " Type go and Enter to make ready again." * (not self._done.is_set())
        elif state == FLYING:
            line = "FLYING. Enter stops it."
        else:
            line = f"NOT READY: {reason}." if reason else "READY to engage."
        self._printer.submit(log.info, "%s", line)

    def _summary(self, ending: str) -> dict[str, Any]:
        times, ages = np.reshape(self._timings, (-1, 2)).T
        return {
            "frames": self.frames,
            "steps": self.steps,
            "steps_flown": self.flown,
            "rate_hz": round((len(times) - 1) / float(np.ptp(times)), 1) if self.steps > 1 else None,
            "frame_age_ms": _percentiles(ages),
            "ack_ms": _percentiles(np.array(self._lags)),
            "failsafes": self.failsafes,
            "ending": ending,
            "log": str(self.log.path),
            "log_dropped": self.log.dropped,
        }


def _percentiles(seconds: np.ndarray) -> dict[str, float | None]:
    p50, p99 = np.percentile(1e3 * seconds, [50, 99]).round(1).tolist() if len(seconds) else (None, None)
    return {"p50": p50, "p99": p99}
