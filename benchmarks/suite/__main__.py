"""Time every command and public call on a small input and a large one. docs/benchmarks.md has the method.

python -m benchmarks.suite [ROW...]
"""

import argparse
import json
import os
import platform
import re
import sys
import time
from contextlib import nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.suite.measure import Bench
from benchmarks.suite.rows import ROWS, Row

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
COLUMNS = "Row", "Usual size", "Small", "Wall s", "CPU s", "MB", "Large", "Wall s", "CPU s", "MB", "On the large input"


def growth(small: dict, middle: dict, large: dict) -> float:
    """Return an item's CPU time above the middle size over that below it. Start-up cancels, so 1 is linear."""
    early, late = ((b["cpu_s"] - a["cpu_s"]) / (b["size"] - a["size"]) for a, b in ((small, middle), (middle, large)))
    return round(late / early, 2)


def measure_row(bench: Bench, row: Row, full: bool, with_growth: bool) -> dict:
    large = row.most if row.most is not None and not full else 10 * row.usual
    result = {"row": row.name, "command": row.command, "unit": row.unit, "usual": row.usual}
    if full or not row.on_the_clock:
        result["small"] = bench.run(row, row.small)
    if large:
        result["large"] = bench.run(row, large)
    if with_growth and not row.on_the_clock and large >= 9 * row.small:
        result["middle"] = bench.run(row, row.small + (large - row.small) // 3)
        result["growth"] = growth(result["small"], result["middle"], result["large"])
    return result


def table_line(result: dict) -> str:
    cells = [f"`{result['row']}`", f"{result['usual']:,} {result['unit']}" if result["usual"] else ""]
    for run in result.get("small"), result.get("large"):
        size = f"{run['size']:,}" if run and result["usual"] else ""
        cells += [size, f"{run['wall_s']:.2f}", f"{run['cpu_s']:.2f}", f"{run['peak_mb']:,}"] if run else [""] * 4
    notes = [(result.get("large") or result["small"])["note"], "growth" in result and f"growth {result['growth']}"]
    return f"| {' | '.join([*cells, '; '.join(filter(None, notes))])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "rows", nargs="*", help=f"names, or patterns such as 'data*', of: {', '.join(row.name for row in ROWS)}"
    )
    parser.add_argument("--full", action="store_true", help="every row at both sizes, the large ten times the usual")
    parser.add_argument("--growth", action="store_true", help="also run a size between, to show how the cost grows")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for the next run")
    parser.add_argument("--json", type=Path, default=Path("runs/bench.json"), help="replaced by each run")
    parser.add_argument("--update-docs", action="store_true", help="put the table in docs/benchmarks.md")
    args = parser.parse_args()
    for pattern in args.rows:
        if not any(fnmatchcase(row.name, pattern) for row in ROWS):
            parser.error(f"no row is named '{pattern}'")
    if args.rows and args.update_docs:
        parser.error("--update-docs replaces the whole table, so it needs every row")
    named = [row for row in ROWS if any(fnmatchcase(row.name, pattern) for pattern in args.rows)]
    rows = named or [row for row in ROWS if args.full or not row.slow]

    lines = [f"| {' | '.join(COLUMNS)} |", "|---|---|" + "--:|" * 8 + "---|"]
    print(*lines, sep="\n")
    report = {"python": platform.python_version(), "cores": os.cpu_count(), "rows": [], "failed": []}
    args.json.parent.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    with nullcontext(args.inputs) if args.inputs else TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        for row in rows:
            try:
                report["rows"].append(measure_row(bench, row, args.full, args.growth))
                lines.append(table_line(report["rows"][-1]))
                print(lines[-1], flush=True)
            except ChildProcessError as error:  # the other rows are still worth having
                print(f"{row.name} failed: {error}", file=sys.stderr)
                report["failed"].append(row.name)
            report["minutes"] = round((time.monotonic() - started) / 60, 1)
            args.json.write_text(json.dumps(report, indent=1) + "\n")
    print(f"\n{report['minutes']} minutes. The figures are also in {args.json}.")
    if args.update_docs:
        PAGE.write_text(re.sub(r"(?m)^\| Row \| Usual size .*\n(\|.*\n)*", "\n".join(lines) + "\n", PAGE.read_text()))
    if report["failed"]:
        sys.exit(f"These rows failed: {', '.join(report['failed'])}.")


if __name__ == "__main__":
    main()
