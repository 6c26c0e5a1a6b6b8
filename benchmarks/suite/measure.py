"""Running one row at one size. This process stays small, since a child's peak memory starts from its parent's."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile

from benchmarks.suite.rows import Row

ROOT = Path(__file__).parents[2]
PROGRAMS = {"gateseg": "gateseg", "call": "benchmarks.suite.calls", "make": "benchmarks.suite.inputs"}


def measure(words: list[str]) -> dict:
    """Run one of PROGRAMS. Return its wall time, its CPU time with its workers', and its largest process's memory."""
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        start = time.perf_counter()
        command = [sys.executable, "-m", PROGRAMS[words[0]], *words[1:]]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise ChildProcessError(f"{shlex.join(words)}\n{err.read()[-2000:]}")
        printed = out.read()
    return {
        "wall_s": round(wall, 3),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 3),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
        "result": json.loads(printed) if printed.startswith("{") else None,
    }


class Bench:
    """A folder of inputs, each made when a row first needs it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, row: Row, size: int) -> dict:
        """Measure a row, and work out its note."""
        out = self.folder / "out"
        words = self._words(row.command, size, out)
        before = _compiled()
        for _ in range(2):  # again if numba had to compile, which it does once for each install
            shutil.rmtree(out, ignore_errors=True)
            run = {"size": size, **measure(words)}
            if _compiled() == before:
                break
        if row.against:
            run["against"] = measure(self._words(row.against, size, out))
        run["note"] = row.note(run, out)
        if row.keeps and not self._path(row.keeps, size).exists():
            out.rename(self._path(row.keeps, size))
        return run

    def _path(self, kind: str, size: int) -> Path:
        return self.folder / f"{size}-{kind}"

    def _words(self, command: str, size: int, out: Path) -> list[str]:
        """Fill in {size}, {out}, and each input: {clip.mp4} is one of this size, and {100 dataset} one of its own."""

        def fill(match: re.Match) -> str:
            kind, wanted = match[2], int(match[1] or size)
            if kind in ("size", "out"):
                return shlex.quote(str(size if kind == "size" else out))
            if not (path := self._path(kind, wanted)).exists():
                measure(["make", kind, str(wanted), str(path)])
            return shlex.quote(str(path))

        return shlex.split(re.sub(r"\{(?:(\d+) )?([\w.]+)\}", fill, command))


def _compiled() -> dict[Path, float]:
    """Return when each file of numba's cache was written."""
    cache = Path(os.environ.get("NUMBA_CACHE_DIR") or ROOT / "gateseg")
    return {path: path.stat().st_mtime for path in cache.rglob("*.nbi")}
