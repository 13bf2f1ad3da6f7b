"""Other ways to sort texts from a few labels, for accuracy.py. Each returns a topic for every test text.

They need `uv pip install bertopic setfit`, and get the encoder that cctop gets.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from runner import Row, cctop

# SetFit's default is every pair of labelled texts, which takes hours on a CPU.
SETFIT_STEPS = 100


@dataclass
class Task:
    train: list[Row]
    test: list[Row]
    # The folder that holds both, as train.csv and test.csv.
    work: Path
    encoder: str
    seed: int

    @cached_property
    def vectors(self) -> list[Any]:
        for split in ("train", "test"):
            flags = ("--encoder", self.encoder, "--precision", "fast", "--force")
            cctop("embed", self.work / f"{split}.csv", *flags, "-o", self.work / f"{split}.npy")
        return [np.load(self.work / f"{split}.npy") for split in ("train", "test")]

    def column(self, name: str, rows: list[int]) -> list[str]:
        return [self.train[row][name] for row in rows]


def logistic(task: Task, labelled: list[int]) -> list[object]:
    """The penalty is weak, since scikit-learn's default underfits unit vectors."""
    from sklearn.linear_model import LogisticRegression

    train, test = task.vectors
    model = LogisticRegression(C=20, max_iter=2000).fit(train[labelled], task.column("label", labelled))
    return list(model.predict(test))


def bertopic(task: Task, labelled: list[int]) -> list[object]:
    """Its semi-supervised mode with its defaults. A text gets the nearest centre, so none is left out."""
    from bertopic import BERTopic

    (train, test), classes = task.vectors, sorted({row["label"] for row in task.train})
    known = np.full(len(task.train), -1)
    known[labelled] = [classes.index(label) for label in task.column("label", labelled)]
    model = BERTopic()
    model.umap_model.random_state = task.seed
    topics = np.array(model.fit_transform([row["text"] for row in task.train], train, y=known)[0])
    centres = np.stack([train[topics == topic].mean(0) for topic in range(topics.max() + 1)])
    return list((test @ centres.T / np.linalg.norm(centres, axis=1)).argmax(1))


def setfit(task: Task, labelled: list[int]) -> list[object]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(task.encoder)
    model.model_body.max_seq_length = 128
    examples = Dataset.from_dict({name: task.column(name, labelled) for name in ("text", "label")})
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"output_dir": folder, "save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        arguments = TrainingArguments(num_iterations=20, max_steps=SETFIT_STEPS, seed=task.seed, **quiet)
        Trainer(model=model, args=arguments, train_dataset=examples).train()
    return list(model.predict([row["text"] for row in task.test]))


PEERS: dict[str, Callable[[Task, list[int]], list[object]]] = {
    "logistic": logistic,
    "bertopic": bertopic,
    "setfit": setfit,
}
