"""Measure class lists, repairs, groups, several topics a text, and edits on the page, with the real binary.

    python bench/taxonomy.py DATA classes:banking77 repair:clinc150 groups:20ng_raw multi:reuters_multi page:clinc150

DATA holds SET/train.csv.gz and SET/test.csv.gz. `--validate` scores on a held-out fifth of the training rows.
"""

import argparse
import csv
import io
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from accuracy import splits
from browsing import asking, browser_page
from runner import Row, cctop, write_rows

FAST = ("--precision", "fast")
EXAMPLES = 8
REPAIRS = 10


class Run:
    def __init__(self, work: Path, train: list[Row], test: list[Row], answers: list[int]) -> None:
        self.work, self.train, self.test, self.answers, self.model = work, train, test, answers, work / "model"
        self.texts, self.tests = write_rows(work / "train.csv", train), write_rows(work / "test.csv", test)

    def learn(self, picks: int, *flags: object, asking: tuple[object, ...] = ("--simulate", "label")) -> None:
        pairs = ("--pairs", self.work / "picks.csv") if picks else ()
        if picks:
            cctop("ask", self.texts, *pairs, *asking, "--questions", "picks", "--budget", picks, *flags)
        cctop("train", self.texts, *pairs, "--frozen", *flags, "-o", self.model, "--force")

    def predict(self, *flags: object) -> list[Row]:
        return list(csv.DictReader(io.StringIO(cctop("predict", self.model, self.tests, *FAST, *flags))))


def classes(run: Run) -> None:
    """A text is right if its topic has its label's name."""
    listed = write_rows(run.work / "classes.csv", [{"name": name} for name in sorted({r["label"] for r in run.train})])
    for picks in run.answers or [0]:
        run.learn(picks, "--classes", listed)
        right = mean(row["label"] == given["topic_name"] for row, given in zip(run.test, run.predict(), strict=True))
        print(f"  {picks} picks: accuracy {right:.3f}", flush=True)


def repair(run: Run) -> None:
    """Each subject is a class that was labelled as one of the three classes with the nearest centres."""
    chance, labels = random.Random(0), sorted({row["label"] for row in run.train})
    cctop("train", run.texts, "--label-column", "label", "--frozen", "-o", run.model)
    host_of: dict[str, str] = {}
    for subject in chance.sample(labels, len(labels)):
        nearest = json.loads(cctop("topics", "show", run.model, subject, "--json"))["nearest"][:3]
        host = chance.choice(nearest)["name"]
        if not {subject, host} & {*host_of, *host_of.values()}:
            host_of[subject] = host
        if len(host_of) == min(REPAIRS, len(labels) // 4):
            break
    write_rows(run.texts, [row | {"label": host_of.get(row["label"], row["label"])} for row in run.train])
    cctop("train", run.texts, "--label-column", "label", "--frozen", "-o", run.model, "--force")
    before = run.predict()
    for subject, host in host_of.items():
        ids = chance.sample([place for place, row in enumerate(run.train) if row["label"] == subject], EXAMPLES)
        cctop("topics", "split", run.model, host, "--by", *ids, "--name", f"new {subject}", "--texts", run.texts)
    rows = list(zip(run.test, before, run.predict(), strict=True))
    taken, lost = [], []
    for subject, host in host_of.items():
        taken.append(mean(new["topic_name"] == f"new {subject}" for row, _, new in rows if row["label"] == subject))
        lost.append(mean(new["topic_name"] == f"new {subject}" for row, _, new in rows if row["label"] == host))
    kept = mean(old["topic_id"] == new["topic_id"] for _, old, new in rows if old["topic_name"] not in host_of.values())
    print(f"  {len(taken)} subjects: {mean(taken):.3f} taken (least {min(taken):.2f}), ", end="")
    print(f"{mean(lost):.3f} of their hosts' texts with them; {kept:.4f} of other topics' texts stay")


def groups(run: Run) -> None:
    for picks in run.answers or [500]:
        run.learn(picks)
        cctop("topics", "group", run.model, "--auto", len({row["parent"] for row in run.train}))
        scores = json.loads(cctop("eval", run.model, run.tests, "--label-column", "parent", *FAST, "--json"))
        print(f"  {picks} picks: ACC of the parents {scores['parents']['acc']:.3f}", flush=True)


def multi(run: Run) -> None:
    for picks in run.answers or [500]:
        run.learn(picks, asking=("--simulate", "labels", "--label-separator", "|"))
        sets = zip(run.test, run.predict("--multi"), strict=True)
        both = [(set(row["labels"].split("|")), set(given["topics"].split("|"))) for row, given in sets]
        print(f"  {picks} picks: micro-F1 {2 * sum(len(a & b) for a, b in both) / sum(map(len, sum(both, ()))):.3f}")


def page(run: Run) -> None:
    """From the key that confirms an edit to the page that shows it, in the largest topic."""
    write_rows(run.texts, (run.train + run.test)[:15_000])
    run.learn(0, "--num-topics", 10)
    with browser_page() as page, asking(page, run.texts, "--pairs", run.work / "page.csv", "--model", run.model):
        page.click("#views a[href=editor]")
        page.locator(".item").first.wait_for()
        print(" ", page.text_content("#basis"))
        edits = {"split": "s5", "move": "amNew", "rename": "rName", "group": "gGroup", "merge": "j3", "undo": "u"}
        for name, keys in edits.items():
            page.locator(".node:not(.group)").first.click()
            page.wait_for_timeout(500)
            news = page.text_content("#news")
            page.keyboard.type(keys[:-1] if name == "undo" else keys, delay=50)
            started = time.perf_counter()
            page.keyboard.press("u" if name == "undo" else "Enter")
            page.wait_for_function("news => document.querySelector('#news').textContent !== news", arg=news)
            print(f"  {name}: {1000 * (time.perf_counter() - started):.0f} ms. {page.text_content('#news')}"[:120])


MEASURES: dict[str, Callable[[Run], None]] = {one.__name__: one for one in (classes, repair, groups, multi, page)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="+", metavar="MEASURE:SET[:PICKS,...]")
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    for run in args.runs:
        measure, name, picks = (*run.split(":"), "")[:3]
        print(run, flush=True)
        with tempfile.TemporaryDirectory() as work:
            answers = [int(count) for count in picks.split(",") if count]
            MEASURES[measure](Run(Path(work), *splits(args.data, name, args.validate), answers))


if __name__ == "__main__":
    main()
