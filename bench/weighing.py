"""Measure how the answers of a weak answerer, or of a real language model, combine with a few right ones.

    python bench/weighing.py DATA banking77:0.2 banking77:chance noisy_agnews:rater_1 [--validate] [--as-person]
    python bench/weighing.py DATA banking77:llm -- --llm NAME --llm-url URL

A run is SET:ANSWERER. A number is the share of picks that are wrong at random, and another word is a column.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from accuracy import splits
from runner import cctop, write_rows


def answerer(name: str, classes: int, llm: list[str], as_person: bool) -> list[object]:
    if name == "llm":
        return [*llm]
    wrong = 1 - 1 / classes if name == "chance" else float(name) if name[0].isdigit() else None
    source = [name] if wrong is None else ["label", "--wrong", wrong]
    return ["--simulate", *source, "--by", "weak", *([] if as_person else ["--as-llm"])]


def measure(work: Path, run: str, args: argparse.Namespace, llm: list[str]) -> None:
    name, kind = run.split(":")
    train, test = splits(args.data, name, args.validate)
    texts, tests = write_rows(work / "train.csv", train), write_rows(work / "test.csv", test)
    weak, right, later = (("--pairs", work / f"{file}.csv") for file in ("weak", "right", "later"))
    asking = ("ask", texts, "--questions", args.questions, "--seed", args.seed, "--frozen")
    flags = answerer(kind, len({row["label"] for row in train}), llm, args.as_person)
    cctop(*asking, *weak, *flags, "--budget", args.weak)
    cctop(*asking, *right, "--simulate", "label", "--budget", args.right)
    cctop(*asking, *later, *weak, "--simulate", "label", "--budget", args.weak + args.right)

    def accuracy(*pairs: object) -> str:
        cctop("train", texts, *pairs, "--frozen", "-o", work / "model", "--force")
        scores = cctop("eval", work / "model", tests, "--label-column", "label", "--precision", "fast", "--json")
        return f"{json.loads(scores)['acc']:.3f}"

    alone = f"weak alone {accuracy(*weak)}, right alone {accuracy(*right)}"
    print(f"{run}: {alone}, both {accuracy(*weak, *right)}, right after weak {accuracy(*weak, *later)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--weak", type=int, default=1000, help="the weak answerer's answers")
    parser.add_argument("--right", type=int, default=100, help="the answers that are always right")
    parser.add_argument("--questions", default="picks")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validate", action="store_true", help="score on a held-out fifth of the training rows")
    parser.add_argument("--as-person", action="store_true", help="do not mark the weak answers as a language model's")
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:end])
    for run in args.runs:
        with tempfile.TemporaryDirectory() as work:
            measure(Path(work), run, args, sys.argv[end + 1 :])


if __name__ == "__main__":
    main()
