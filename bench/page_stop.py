"""Answer on the page until it says to stop, and see what twice as many answers would have gained.

    python bench/page_stop.py DATA banking77 clinc150 [--wrong 0.1]

Scores are test accuracies of frozen models. The second half of the answers comes from `ask --simulate`.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from browsing import answer, asking, browser_page, caught_up
from runner import cctop, read_rows

# The page is given time to refit after this many answers, as it has between a person's.
STRIDE = 50
MAX_ANSWERS = 3000


def measure(folder: Path, wrong: float, work: Path) -> None:
    texts, answered = folder / "train.csv.gz", 0
    label_of = {row["text"].strip(): row["label"] for row in read_rows(texts)}
    slips = random.Random(0)
    waits: list[float] = []
    with browser_page() as page, asking(page, texts, "--pairs", work / "page.csv", "--frozen"):
        while not caught_up(page, answered) and len(waits) < MAX_ANSWERS:
            waits += [answer(page, label_of, slips.random() < wrong) for _ in range(STRIDE)]
            answered = int(page.locator("#answered").inner_text().split()[0].replace(",", ""))

    def accuracy(pairs: Path, answers: int) -> str:
        simulating = ("--simulate", "label", "--budget", answers, "--wrong", wrong, "--questions", "auto")
        cctop("ask", texts, "--pairs", pairs, *simulating, "--frozen")
        cctop("train", texts, "--pairs", pairs, "--frozen", "-o", work / "model", "--force")
        scoring = ("--label-column", "label", "--precision", "fast", "--json")
        return f"{json.loads(cctop('eval', work / 'model', folder / 'test.csv.gz', *scoring))['acc']:.3f}"

    print(
        f"{folder.name}: stop at {len(waits)} answers, {accuracy(work / 'page.csv', answered)}; "
        f"twice as many, {accuracy(work / 'page.csv', 2 * answered)}; "
        f"slowest question {max(waits):.0f} ms",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--wrong", type=float, default=0.0)
    args = parser.parse_args()
    for name in args.sets:
        with tempfile.TemporaryDirectory() as work:
            measure(args.data / name, args.wrong, Path(work))


if __name__ == "__main__":
    main()
