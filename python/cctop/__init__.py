"""Learn the topics of your texts from a few answers.

    model = cctop.train(tickets, pairs="answers.csv")
    model.predict(tickets)

Each command is a function here, and its flags are keyword arguments with `_` for `-`.
"""

from typing import TYPE_CHECKING, Any

from . import _backend
from ._asking import Page, Text
from ._client import Client, Patches, connect
from ._errors import Cancelled, DataWarning, Error, InputError
from ._jobs import Job
from ._model import Model
from ._native import __version__ as __version__
from ._programs import coordinator, serve, submit, worker
from ._report import Report

if TYPE_CHECKING:
    from .sklearn import TopicClassifier as TopicClassifier

_client = Client(_backend.default)
ask = _client.ask
bench = _client.bench
close = _client.close
diff = _client.diff
discover = _client.discover
doctor = _client.doctor
embed = _client.embed
eval = _client.eval
explain = _client.explain
export = _client.export
job = _client.job
jobs = _client.jobs
load = _client.load
patch = _client.patch
predict = _client.predict
report = _client.report
sample_pairs = _client.sample_pairs
start = _client.start
topics = _client.topics
train = _client.train
update = _client.update
withdraw = _client.withdraw

# `eval` is left out, since `import *` would hide Python's own.
__all__ = [
    "Cancelled",
    "Client",
    "DataWarning",
    "Error",
    "InputError",
    "Job",
    "Model",
    "Page",
    "Patches",
    "Report",
    "Text",
    "ask",
    "bench",
    "close",
    "connect",
    "coordinator",
    "diff",
    "discover",
    "doctor",
    "embed",
    "explain",
    "export",
    "job",
    "jobs",
    "load",
    "patch",
    "predict",
    "report",
    "sample_pairs",
    "serve",
    "start",
    "submit",
    "topics",
    "train",
    "update",
    "withdraw",
    "worker",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # scikit-learn is optional, and slow to import.
        if name == "TopicClassifier":
            from .sklearn import TopicClassifier

            return TopicClassifier
        raise AttributeError(f"module 'cctop' has no attribute {name!r}")
