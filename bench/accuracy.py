"""Measure accuracy against answers with the real binary, and add each result to a CSV file.

    python bench/accuracy.py DATA banking77:auto:500,1000 trec:random:20000:tuned [--seeds 3] [--validate]

DATA holds SET/train.csv.gz and SET/test.csv.gz, with the columns `text` and `label`.
A run is SET:WAY:COUNTS[:TRAINING].

  SET       a folder of DATA; SET-tail thins its classes geometrically from 120 texts to 10, in name order,
            and SET@COLUMN takes the answers from another column than `label`
  WAY       auto (`ask --questions auto`), chosen (pairs), either with -wrong (10% wrong) or -tune (`ask --tune`);
            random (pairs), balanced (random pairs, half "same"), labels (of random texts);
            logistic, bertopic, setfit (peers, which get the same labels)
  TRAINING  frozen (the default) or tuned

--validate scores on a fifth of the training rows that is held out, for choosing defaults without the test split.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from accuracy_peers import PEERS, Task
from runner import Row, cctop, read_rows, write_rows

ASK_FLAGS = {"": ["--frozen"], "wrong": ["--frozen", "--wrong", "0.1"], "tune": ["--tune"]}
# What a person is taken to read of a list of topics, to pick one or to give a label.
WORDS_IN_THE_LIST = 15
RUN_COLUMNS = ("set", "way", "answers", "training", "encoder", "seed")


def long_tail(rows: list[Row]) -> list[Row]:
    labels = sorted({row["label"] for row in rows})
    sizes = {label: round(120 * (10 / 120) ** (rank / (len(labels) - 1))) for rank, label in enumerate(labels)}
    return [row for label in labels for row in [row for row in rows if row["label"] == label][: sizes[label]]]


def splits(data: Path, name: str, validate: bool) -> tuple[list[Row], list[Row]]:
    folder = data / name.split("@")[0].removesuffix("-tail")
    train = read_rows(folder / "train.csv.gz")
    cut = len(train) // 5
    train, test = (train[cut:], train[:cut]) if validate else (train, read_rows(folder / "test.csv.gz"))
    return long_tail(train) if name.endswith("-tail") else train, test


def labelled(task: Task, count: int) -> list[int]:
    return random.Random(task.seed).sample(range(len(task.train)), count)


def words_read(questions: list[list[str]]) -> int:
    """Each question is given as its texts."""
    return sum(len(" ".join(texts).split()) + WORDS_IN_THE_LIST * (len(texts) == 1) for texts in questions)


def balanced_pairs(task: Task, count: int) -> list[Row]:
    chance, pairs = random.Random(task.seed), list[Row]()
    while len(pairs) < count:
        a, b = chance.sample(task.train, 2)
        if (same := a["label"] == b["label"]) == (len(pairs) % 2 == 0):
            pairs.append({"text_a": a["text"], "text_b": b["text"], "same": str(same)})
    return pairs


def answers(task: Task, way: str, count: int, column: str, common: list[object]) -> list[Row]:
    """Call it with the most first."""
    texts, pairs = task.work / "train.csv", task.work / "pairs.csv"
    if way == "balanced":
        return balanced_pairs(task, count)
    if way == "random":
        drawing = ("--label-column", column, "-n", count, "--seed", task.seed)
        cctop("sample-pairs", texts, *drawing, "-o", pairs, "--force")
    else:
        kind, _, variant = way.partition("-")
        asking = ("--questions", "pairs" if kind == "chosen" else kind, *ASK_FLAGS[variant])
        cctop("ask", texts, "--pairs", pairs, "--simulate", column, "--budget", count, *common, *asking)
    # The budget steers no question, so a smaller budget's answers are the first of a larger one's.
    return read_rows(pairs)[:count]


def learn(task: Task, way: str, count: int, column: str, training: str) -> tuple[list[object], int, float]:
    """Returns what `eval` is to score, the words that were read to answer, and the seconds that learning took."""
    work, common = task.work, list[object](["--seed", task.seed, "--encoder", task.encoder])
    inputs: list[object] = [work / "train.csv"]
    if way in PEERS or way == "labels":
        rows = labelled(task, count)
        questions = [[text] for text in task.column("text", rows)]
        kept = set(rows)
        partial = [row if number in kept else row | {"label": ""} for number, row in enumerate(task.train)]
        inputs = [write_rows(work / "partial.csv", partial), "--label-column", "label"]
    else:
        given = answers(task, way, count, column, common) if count else []
        questions = [[text for text in (row["text_a"], row["text_b"]) if text] for row in given]
        inputs += ["--pairs", write_rows(work / "first.csv", given)] if given else []
    start = time.perf_counter()
    if way in PEERS:
        topics = [{"topic": str(topic)} for topic in PEERS[way](task, rows)]
        scored: list[object] = ["--predictions", write_rows(work / "topics.csv", topics)]
    else:
        cctop("train", *inputs, *common, *["--frozen"] * (training == "frozen"), "-o", work / "model", "--force")
        scored = [work / "model"]
    return scored, words_read(questions), time.perf_counter() - start


def record(path: Path, result: Row) -> None:
    """Replaces an earlier result of the same run."""
    earlier = read_rows(path) if path.exists() else []
    others = [row for row in earlier if any(row[column] != result[column] for column in RUN_COLUMNS)]
    rows = sorted([*others, result], key=lambda row: [row[column].zfill(8) for column in RUN_COLUMNS])
    write_rows(path, rows)


def measure(run: str, seed: int, args: argparse.Namespace, work: Path) -> None:
    name, way, counts, training = (*run.split(":"), "frozen")[:4]
    train, test = splits(args.data, name, args.validate)
    write_rows(work / "train.csv", train)
    write_rows(work / "test.csv", test)
    task = Task(train, test, work, args.encoder, seed)
    for count in sorted(map(int, counts.split(",")), reverse=True):
        scored, words, seconds = learn(task, way, count, name.partition("@")[2] or "label", training)
        scoring = ("--label-column", "label", "--precision", args.precision, "--json")
        scores = json.loads(cctop("eval", *scored, work / "test.csv", *scoring))
        result = dict(zip(RUN_COLUMNS, (name, way, count, training, Path(args.encoder).name, seed), strict=True))
        result |= {"acc": f"{scores['acc']:.4f}", "topics": scores["topics_used"], "classes": scores["classes"]}
        result |= {"words_read": words, "train_seconds": f"{seconds:.0f}"}
        print(*result.values(), flush=True)
        if not args.validate:
            record(args.results, {column: str(value) for column, value in result.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--precision", default="auto", help="for scoring")
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("accuracy.csv"))
    args = parser.parse_args()
    for run in args.runs:
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            with tempfile.TemporaryDirectory() as work:
                measure(run, seed, args, Path(work))


if __name__ == "__main__":
    main()
