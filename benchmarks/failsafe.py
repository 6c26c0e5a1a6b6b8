"""Milliseconds from each fault to the safe state's first message at the far end of each link.

`gateseg fly` runs as a real process with its default limits, on H.264 over loopback, against the tests' stand-ins.
A fault in the video is timed from the transmitter, so the stream's own delay is counted. Exits 1 over 100 ms.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import onnx

from gateseg.flight.failsafe import Limits
from gateseg.racing.policy_file import Policy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/flight"))
from drill import CAUSES, Drill
from standins import CONTROLLERS


def measure(folder: Path, policy: Path, kind: str, repeats: int, size: tuple[int, int], rate: int) -> dict[str, float]:
    """Return each cause's longest time. That of "no gate" is counted from the end of its own timeout."""
    longest = dict.fromkeys(CAUSES, 0.0)
    with Drill(folder, policy, kind, "--overwrite", size=size, rate=rate) as drill:
        for cause in list(CAUSES) * repeats:
            drill.engage()
            reason, seconds = drill.provoke(cause)
            if CAUSES[cause] not in reason:
                print(f"{kind}, {cause}: {reason.strip()}", file=sys.stderr)
            longest[cause] = max(longest[cause], seconds - Limits.no_gate * (cause == "no gate"))
            time.sleep(0.3)
            drill.make_ready()
        drill.engage()
        longest["signal"] = drill.interrupt()
        result = drill.result()[1]
    print(f"{kind}: {result['rate_hz']} Hz, {len(result['failsafes'])} failsafes", file=sys.stderr)
    return {cause: round(1000 * seconds) for cause, seconds in longest.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", help="one for kingfisher and fpv; by default the bundled figure8")
    parser.add_argument("--links", nargs="+", default=list(CONTROLLERS), choices=list(CONTROLLERS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--fps", type=int, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # `fly` gives a bundled policy no link, and these links lead only to stand-ins.
        model, policy = onnx.load(Policy(args.policy).path), Path(name, "policy.onnx")
        model.doc_string = "For the failsafe benchmark"
        onnx.save(model, policy)
        size = args.height * 16 // 9, args.height
        table = {kind: measure(Path(name), policy, kind, args.repeats, size, args.fps) for kind in args.links}
    print(json.dumps(table, indent=1))
    sys.exit(max(max(row.values()) for row in table.values()) > 100)


if __name__ == "__main__":
    main()
