"""Progress bars for each source. Workers write their counts to files in the dataset's folder, which all can see."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gateseg.core.progress import progress_bars
from gateseg.data.sample import Sample
from gateseg.data.store import Shard

PREFIX = ".partial-0-count-"
REPORT_SECONDS = 1.0  # between reports


def counted(samples: Iterable[Sample], shard: Path) -> Iterator[Sample]:
    """Yield a shard's samples, writing their running count to a file beside it."""
    count_file, reported = shard.with_name(PREFIX + shard.name), time.monotonic()
    for count, sample in enumerate(samples, 1):
        yield sample
        if time.monotonic() - reported > REPORT_SECONDS:
            count_file.write_text(str(count))
            reported = time.monotonic()


@contextmanager
def source_progress(out: Path, totals: dict[str, int], done: Iterable[Shard]) -> Iterator[Callable[[Shard], None]]:
    """Show each source's count, rate and time left. Yield the function to call with each finished shard."""
    finished: Counter[str] = Counter()
    for shard in done:
        finished[shard.source] += shard.count
    bars, stop, lock = progress_bars(), threading.Event(), threading.Lock()
    tasks = {name: bars.add_task(name, total=total, completed=finished[name]) for name, total in totals.items()}
    shown = finished.copy()

    def refresh() -> None:
        with lock:
            counts = finished.copy()
            for count_file in out.glob(f"{PREFIX}*"):
                with suppress(OSError, ValueError):  # it is being rewritten
                    counts[count_file.name.removeprefix(PREFIX).rpartition("-")[0]] += int(count_file.read_text())
            gained = counts - shown  # never backwards, which would inflate the rate
            shown.update(gained)
            for name, task in tasks.items():
                bars.advance(task, gained[name])  # by 0 too, so that the rate includes a scene's set-up

    def finish(shard: Shard) -> None:
        with lock:
            (out / (PREFIX + shard.file)).unlink(missing_ok=True)
            finished[shard.source] += shard.count

    def watch() -> None:
        while not stop.wait(REPORT_SECONDS):
            refresh()

    with bars:
        refresh()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield finish
        finally:
            stop.set()
            refresh()
