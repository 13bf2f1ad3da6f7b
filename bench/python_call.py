"""Time a warm `predict` of one short text from Python.

    python bench/python_call.py MODEL TEXTS

Every text is a new one, so that no cache can answer for it.
"""

import sys
import time
from pathlib import Path
from statistics import quantiles

from runner import read_rows

import cctop

CALLS = 300


def main() -> None:
    model, texts = cctop.load(sys.argv[1]), [row["text"] for row in read_rows(Path(sys.argv[2]))[:CALLS]]
    model.predict(["ready"])
    # The hashes of files that were written a moment ago are not yet remembered.
    time.sleep(3)
    model.predict(["set"])
    times = []
    for text in texts:
        started = time.perf_counter()
        model.predict([f"{text} {time.time_ns() % 10_000}"])
        times.append(1e3 * (time.perf_counter() - started))
    cuts = quantiles(times, n=100)
    print(f"A call, with its encoding: {cuts[49]:.1f} ms in the median, and {cuts[98]:.1f} ms at the 99th percentile")


if __name__ == "__main__":
    main()
