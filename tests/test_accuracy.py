"""Floors for the accuracy on real texts with the real MiniLM, which guard the clustering's tuned constants.

The data sets are not part of the project. They are read from `../shared/data`, as bench/accuracy.py describes it.
"""

import csv
import gzip
import itertools
from pathlib import Path
from statistics import mean

import pytest
from support import DATA, Cctop, write_rows

# How many of the first rows of each split are used. The files are shuffled.
SIZES = {"stackoverflow": (3000, 1000), "it_helpdesk": (1037, 384)}

# The data set, how questions are picked, their number, the seeds, and the floors for the mean ACC and ARI. Each floor
# is under the measured score, so that a change of rounding passes and a broken constant does not. Rounding changes
# which pairs are chosen, and on the helpdesk's few texts that moves one seed's scores by 0.07.
FLOORS = [
    ("stackoverflow", "pairs", 400, 1, 0.78, 0.64),
    ("stackoverflow", "random", 3000, 1, 0.68, 0.55),
    ("it_helpdesk", "pairs", 500, 4, 0.73, 0.54),
    ("it_helpdesk", "auto", 200, 1, 0.78, 0.56),
]


@pytest.fixture(scope="module")
def cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Shared, so that each set's training texts are encoded once."""
    return tmp_path_factory.mktemp("accuracy")


def subset(name: str, split: str, count: int) -> str:
    with gzip.open(DATA / name / f"{split}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return write_rows(f"{split}.csv", itertools.islice(csv.DictReader(file), count))


def held_out_scores(cctop: Cctop, name: str, questions: str, answers: int, seed: int) -> dict[str, float]:
    """The scores on the test split of a frozen model that is not told the number of classes."""
    train, test = (subset(name, split, count) for split, count in zip(("train", "test"), SIZES[name], strict=True))
    pairs = f"pairs-{seed}.csv"
    if questions == "random":
        cctop("sample-pairs", train, "--label-column", "label", "-n", answers, "--seed", seed, "-o", pairs)
    else:
        asking = ("--simulate", "label", "--questions", questions, "--budget", answers, "--seed", seed)
        cctop("ask", train, "--pairs", pairs, *asking, "--frozen")
    cctop("train", train, "--pairs", pairs, "--frozen", "--seed", seed, "-o", "model", "--force")
    return cctop.json("eval", "model", test, "--label-column", "label")


@pytest.mark.usefixtures("cctop")
@pytest.mark.parametrize(("name", "questions", "answers", "seeds", "acc", "ari"), FLOORS)
def test_a_frozen_model_reaches_its_floor(
    cache: Path, name: str, questions: str, answers: int, seeds: int, acc: float, ari: float
) -> None:
    if not (DATA / name).exists():
        pytest.skip("the data sets are not in ../shared/data: accuracy on real texts was not checked")
    runs = [held_out_scores(Cctop(cache), name, questions, answers, seed) for seed in range(seeds)]
    scores = {key: mean(run[key] for run in runs) for key in ("acc", "ari", "topics_found")}
    assert scores["acc"] >= acc and scores["ari"] >= ari, scores
