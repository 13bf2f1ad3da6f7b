"""Time the page on 200,000 texts, from an empty cache and again from a full one. Linux only.

    python bench/page_speed.py DATA [--answers 600] [--pause 0.25]

The texts are those of six sets in DATA, and then two of one label joined until there are enough.
"""

import argparse
import itertools
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from browsing import answer, asking, browser_page, caught_up
from memory import note_peaks
from runner import read_rows, write_rows

TEXTS = 200_000
SETS = ["ag_news", "banking77", "clinc150", "dbpedia", "stackoverflow", "trec"]


def corpus(data: Path) -> dict[str, str]:
    files = [data / name / f"{split}.csv.gz" for name in SETS for split in ("train", "test")]
    label_of = {row["text"].strip(): f"{file.parent.name} {row['label']}" for file in files for row in read_rows(file)}
    neighbours = itertools.pairwise(sorted(label_of, key=label_of.__getitem__))
    joined = [(f"{a} {b}", label_of[a]) for a, b in neighbours if label_of[a] == label_of[b]]
    return label_of | dict(random.Random(0).sample(joined, TEXTS - len(label_of)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--answers", type=int, default=600, help="in each of the two runs")
    parser.add_argument("--pause", type=float, default=0.25, help="seconds between answers")
    parser.add_argument("--no-wait", action="store_true", help="end each run while texts are still being embedded")
    args = parser.parse_args()
    label_of = corpus(args.data)
    with tempfile.TemporaryDirectory() as work, browser_page() as page:
        os.environ["CCTOP_CACHE"] = f"{work}/cache"
        texts = write_rows(Path(work, "texts.csv"), [{"text": text} for text in label_of])
        for run, name in enumerate(["first start", "second start"], 1):
            started, waits = time.perf_counter(), []
            peaks: dict[int, int] = {}
            with asking(page, texts, "--pairs", f"{work}/pairs.csv") as pid:
                first = time.perf_counter() - started
                for number in range(args.answers):
                    if number % 10 == 0:
                        note_peaks(pid, peaks)
                    time.sleep(args.pause)
                    waits.append(answer(page, label_of))
                if not args.no_wait:
                    caught_up(page, run * args.answers)
                note_peaks(pid, peaks)
            print(
                f"{name} on {len(label_of)} texts: first question after {first:.1f} s; the next after "
                f"{median(waits):.0f} ms (median), {quantiles(waits, n=100)[-1]:.0f} (99%), {max(waits):.0f} (most); "
                f"peak memory {sum(peaks.values()) / 1e6:.2f} GB; load {os.getloadavg()[0]:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
