"""Measure updates, confidence and discovery with the real binary, on frozen models.

    python bench/phases.py DATA updates confidence discover [--set clinc150] [--validate]

DATA is as for accuracy.py. `confidence` also reads SET/out_of_scope.csv.gz if it is there.

  updates     two thirds of the classes and 1,000 chosen answers, then five updates, each with a fifth of the
              other classes and 200 answers. --week says what an update's TEXTS hold: the new classes alone, those
              mixed with unseen texts of the old ones, or all texts so far
  confidence  calibration error on the test split, how much junk is unknown, and AUROC against out-of-scope texts,
              after 1,000 chosen answers or as many as --answers says
  discover    the first 9,500 training rows less one class are known, and the next 4,500 are a day; 20 classes in
              turn, and then none. The model is made from labels, or with --answers from that many chosen answers

--validate keeps off the test split, and off the classes and rows that the recorded figures use.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from accuracy import splits
from runner import Row, cctop, read_rows, write_rows
from scipy.optimize import linear_sum_assignment

UPDATES = 5
CALIBRATION_BINS = 15
# Junk, and texts that are off the subject of any support desk.
STRAYS = [
    "asdf qwer zxcv uiop",
    "!!! ??? ...",
    "lorem ipsum dolor sit amet, consectetur adipiscing elit",
    "Whisk three eggs with the sugar, fold in the flour, and bake for half an hour.",
    "The striker scored twice in the second half, and the home side won the cup.",
    "Herons nest in colonies, usually in tall trees near water.",
]


def predict(model: Path, texts: Path) -> list[Row]:
    return list(csv.DictReader(cctop("predict", model, texts, "--keep", "label", "--precision", "fast").splitlines()))


def right(predictions: list[Row]) -> list[bool]:
    """Whether each text has the topic that the best one-to-one matching gives its class."""
    topics, topic_of = np.unique([row["topic_id"] for row in predictions], return_inverse=True)
    classes, class_of = np.unique([row["label"] for row in predictions], return_inverse=True)
    counts = np.zeros((len(topics), len(classes)))
    np.add.at(counts, (topic_of, class_of), 1)
    matched = set(zip(*linear_sum_assignment(-counts), strict=True))
    return [pair in matched for pair in zip(topic_of, class_of, strict=True)]


def first_model(rows: list[Row], answers: int, args: argparse.Namespace, work: Path) -> Path:
    texts, pairs, model = write_rows(work / "first.csv", rows), work / "pairs.csv", work / "model-0"
    pairs.unlink(missing_ok=True)
    common, asking = ("--frozen", "--seed", args.seed), ("--questions", args.questions)
    if answers:
        cctop("ask", texts, "--pairs", pairs, "--simulate", "label", "--budget", answers, *asking, *common)
    evidence = ("--pairs", pairs) if answers else ("--label-column", "label")
    cctop("train", texts, *evidence, *common, "-o", model, "--force")
    return model


def updates(args: argparse.Namespace, work: Path) -> None:
    train, test = splits(args.data, args.set, args.validate)
    classes = sorted({row["label"] for row in train})
    random.Random(args.seed + 1000 * args.validate).shuffle(classes)
    first, step = len(classes) - UPDATES * (len(classes) // 15), len(classes) // 15
    phase_of = {label: max(0, (place - first) // step + 1) for place, label in enumerate(classes)}

    def arrival(number: int, row: Row) -> int:
        """In a mixed week, a twentieth of each old class's texts are new."""
        late = number % 20 if args.week == "mixed" else 0
        return max(phase_of[row["label"]], late if late <= UPDATES else 0)

    weeks = [[row for n, row in enumerate(train) if arrival(n, row) == phase] for phase in range(UPDATES + 1)]
    model, test_file = first_model(weeks[0], 1000, args, work), write_rows(work / "test.csv", test)
    before: list[Row] = []
    for phase in range(UPDATES + 1):
        report = ""
        if phase:
            rows = sum(weeks[: phase + 1], []) if args.week == "all" else weeks[phase]
            inputs = (write_rows(work / "week.csv", rows), "--pairs", work / "pairs.csv")
            asking = ("--simulate", "label", "--budget", 1000 + 200 * phase, "--wrong", args.wrong, "--frozen")
            cctop("ask", *inputs, "--model", model, *asking, "--questions", args.questions, "--seed", args.seed)
            start = time.perf_counter()
            made = json.loads(cctop("update", model, *inputs, "-o", work / f"model-{phase}", "--json"))
            model, seconds = Path(made["model"]), time.perf_counter() - start
            report = ", ".join(f"{len(made[kind])} {kind}" for kind in ("new", "split", "merged"))
            report += f", {made['topics']} topics, {made['set_aside']} texts set aside, {seconds:.0f} s"
        after = predict(model, test_file)
        if phase:
            old = [pair for pair in zip(before, after, strict=True) if phase_of[pair[0]["label"]] < phase]
            were_right = [pair for pair, ok in zip(old, right([was for was, _ in old]), strict=True) if ok]
            report = f"kept {np.mean([was['topic_id'] == now['topic_id'] for was, now in were_right]):.4f}, {report}"
        accuracy = np.mean(right([row for row in after if phase_of[row["label"]] <= phase]))
        print(f"phase {phase}: ACC {accuracy:.4f} {report}", flush=True)
        before = after


def confidence(args: argparse.Namespace, work: Path) -> None:
    train, test = splits(args.data, args.set, args.validate)
    model = first_model(train, args.answers or 1000, args, work)
    inside = predict(model, write_rows(work / "test.csv", test))
    sure, correct = np.array([float(row["confidence"]) for row in inside]), np.array(right(inside))
    bins = np.minimum((sure * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    error = np.abs(np.bincount(bins, sure - correct)).sum() / len(sure)
    unknown = np.mean([row["unknown"] == "true" for row in inside])
    print(f"ACC {correct.mean():.4f}, calibration error {error:.4f}, {unknown:.1%} unknown")
    strays = predict(model, write_rows(work / "strays.csv", [{"text": text, "label": ""} for text in STRAYS]))
    print(f"junk and off-subject texts: {sum(row['unknown'] == 'true' for row in strays)} of {len(strays)} unknown")
    if (path := args.data / args.set / "out_of_scope.csv.gz").exists():
        outside = predict(model, write_rows(work / "outside.csv", [row | {"label": ""} for row in read_rows(path)]))
        gaps = sure[:, None] - np.array([float(row["confidence"]) for row in outside])
        unknown = np.mean([row["unknown"] == "true" for row in outside])
        print(f"out of scope: AUROC {np.mean((gaps > 0) + (gaps == 0) / 2):.4f}, {unknown:.1%} unknown")


def discover(args: argparse.Namespace, work: Path) -> None:
    rows = read_rows(args.data / args.set / "train.csv.gz")[:: -1 if args.validate else 1]
    known, day = rows[:9500], rows[9500:14000]
    day_file, hits = write_rows(work / "day.csv", day), 0
    unseen = sorted({row["label"] for row in rows})[3 * args.validate :: 7][:20]
    for label in [*unseen, None]:
        model = first_model([row for row in known if row["label"] != label], args.answers, args, work)
        groups = json.loads(cctop("discover", model, day_file, "--json"))["groups"]
        classes = Counter(day[int(number)]["label"] for group in groups[:1] for number in group["ids"])
        hits += 2 * classes[label or ""] > classes.total()
        scores = [group["score"] for group in groups]
        print(f"{label or 'nothing new'}: scores {scores}, the first group {classes.most_common(2)}", flush=True)
    print(f"The unseen class was the first group {hits} times of {len(unseen)}.")


def main() -> None:
    measures = {measure.__name__: measure for measure in (updates, confidence, discover)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--set", default="clinc150")
    parser.add_argument("--week", default="new", choices=["new", "mixed", "all"])
    parser.add_argument("--wrong", type=float, default=0, help="the share of the updates' answers that is flipped")
    parser.add_argument("--questions", default="auto")
    parser.add_argument("--answers", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    for measure in args.measures:
        with tempfile.TemporaryDirectory() as work:
            measures[measure](args, Path(work))


if __name__ == "__main__":
    main()
