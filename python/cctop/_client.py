"""The commands as calls. The package's functions are those of a client of this machine."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np
import pandas as pd
import pyarrow as pa

from . import _backend, _options, _tables
from ._asking import Answerer, Page, handlers_of
from ._backend import Backend
from ._errors import Detached, InputError
from ._jobs import Job, Result
from ._listener import in_notebook
from ._model import Model
from ._options import Id, Path, Table, Texts
from ._report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Patches:
    """The rows to append to a k-means's input, and what they achieve."""

    rows: Any
    """An array if the table was one, and otherwise the same kind of frame."""
    scores: dict[str, Any]
    """What `cctop patch --json` prints."""
    summary: str
    """The same in words."""


class Client:
    """Where calls compute. `cctop.connect` gives one for a cluster."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def load(self, path: Path) -> Model:
        """Opens the model in a folder or at an object-store URL."""
        return self._model(path)._opened()

    def train(
        self,
        texts: Texts,
        pairs: Table = None,
        *,
        output: Path | None = None,
        force: bool = False,
        **options: Unpack[_options.Train],
    ) -> Model:
        """Learns topics from answers, labels or a list of classes. With none of them, it makes a first map."""
        given = {**options, "texts": _required("texts", texts), "pairs": pairs, "output": output, "force": force}
        return Model._written("train", given, self._backend)

    def update(
        self,
        model: Path,
        texts: Texts = None,
        pairs: Table = None,
        *,
        forget: Table = None,
        output: Path | None = None,
        force: bool = False,
        **options: Unpack[_options.Update],
    ) -> Model:
        """See `Model.update`."""
        return self._model(model).update(texts, pairs, forget=forget, output=output, force=force, **options)

    def predict(self, model: Path, texts: Texts, **options: Unpack[_options.Predict]) -> Any:
        """See `Model.predict`."""
        return self._model(model).predict(texts, **options)

    def topics(self, model: Path) -> pd.DataFrame:
        """See `Model.topics`. The edits are a model's methods."""
        return self._model(model).topics()

    def discover(
        self, model: Path, texts: Texts, *, min_score: float | None = None, **options: Unpack[_options.Source]
    ) -> Any:
        """See `Model.discover`."""
        return self._model(model).discover(texts, min_score=min_score, **options)

    def explain(
        self, model: Path, texts: Texts, ids: Id | Iterable[Id] | None = None, **options: Unpack[_options.Source]
    ) -> list[dict[str, Any]]:
        """See `Model.explain`."""
        return self._model(model).explain(texts, ids, **options)

    def eval(self, model: Path | None, texts: Texts, **options: Unpack[_options.Eval]) -> dict[str, Any]:
        """Scores a model, or with `None` for it another tool's `predictions`."""
        return dict(self._backend.summary("eval", {**options, "model": model, "texts": texts}))

    def diff(
        self, old: Path, new: Path, texts: Texts, *, pairs: Table = None, **options: Unpack[_options.Inference]
    ) -> dict[str, Any]:
        """See `Model.diff`."""
        return self._model(old).diff(new, texts, pairs=pairs, **options)

    def report(
        self, model: Path, texts: Texts, output: Path | None = None, **options: Unpack[_options.Report]
    ) -> Report:
        """See `Model.report`."""
        return self._model(model).report(texts, output, **options)

    def export(self, model: Path, output: Path | None = None, *, force: bool = False) -> Model:
        """See `Model.export`."""
        return self._model(model).export(output, force=force)

    def embed(self, texts: Texts, *, model: Path | None = None, **options: Unpack[_options.Embed]) -> np.ndarray:
        """A vector for each row, from an encoder or a trained model. A row without a text gets zeros."""
        summary, batches = self._backend.run("embed", {**options, "texts": _required("texts", texts), "model": model})
        return _tables.matrix_of(batches, summary["width"])

    def ask(
        self,
        texts: Texts,
        pairs: Table,
        *,
        answerer: Answerer | None = None,
        model: Path | None = None,
        export: int | None = None,
        wait: bool | None = None,
        **options: Unpack[_options.Ask],
    ) -> Any:
        """Puts the questions most worth answering, and appends each answer to the file `pairs`.

        It returns a `Page`, and outside a notebook or a prompt first serves it until Ctrl-C, unless `wait` is false.
        With `export` it returns so many questions as a frame to fill in. With `answerer`, `simulate` or `llm` it asks
        up to the `budget`, and returns a dict of counts.

        An answerer gets two texts and returns whether they belong together. For a pick it gets a text and the names
        of the topics, and returns one of them, a new name, or a list. `None` passes. A text is a `str` with an `id`.
        """
        given = {**options, "texts": texts, "pairs": pairs, "model": model}
        given["topic"] = None if given.get("topic") is None else str(given["topic"])
        ways = {"answerer": answerer, "export": export, "simulate": given.get("simulate"), "llm": given.get("llm")}
        match [name for name, value in ways.items() if value is not None]:
            case [first, second, *_]:
                raise InputError(f"`{first}` and `{second}` do not go together", "pass one of them", second)
            case ["export"]:
                return _tables.like(texts, self._questions({**given, "export": export}))
            case ["simulate"]:
                return self._backend.summary("simulate", given)
            case ["llm"]:
                return self._backend.summary("ask_llm", given)
        if answerer is not None:
            return self._backend.run("annotate", given, handlers_of(answerer))[0]
        page = Page(self._backend, given)
        if wait if wait is not None else not (in_notebook() or hasattr(sys, "ps1")):
            print(f"Answer at this link, and press Ctrl-C here when you are done:\n{page.url}", file=sys.stderr)
            page.wait()
        return page

    def withdraw(self, pairs: Path, by: str) -> int:
        """Withdraws all the answers of one person or language model, and returns their number."""
        return int(self._backend.summary("withdraw", {"path": pairs, "by": by}))

    def sample_pairs(
        self, texts: Texts, count: int, *, wrong: float = 0, seed: int = 0, **options: Unpack[_options.Source]
    ) -> Any:
        """Random pairs that are answered from the labels."""
        given = {**options, "texts": texts, "count": count, "wrong": wrong, "seed": seed}
        return _tables.like(texts, pa.Table.from_batches(self._backend.run("sample_pairs", given)[1]))

    def patch(self, table: Table, num_clusters: int, **options: Unpack[_options.Patch]) -> Patches:
        """Finds extra rows that steer a k-means which cannot be changed. The table may also be an array."""
        found, batches = self._backend.run("patch", {**options, "table": table, "num_clusters": num_clusters})
        rows: Any = _tables.matrix_of(batches, found["width"])
        if not isinstance(table, np.ndarray | list):
            rows = _tables.like(table, pa.table(list(rows.T), names=found["columns"]))
        if isinstance(table, pd.DataFrame):
            rows = rows.rename(columns={str(label): label for label in table.columns})
        return Patches(rows, found["scores"], found["summary"])

    def bench(
        self, texts: Texts, *, batch: int = 32, steps: int = 20, **options: Unpack[_options.Bench]
    ) -> dict[str, Any]:
        """Times training and prediction."""
        return dict(self._backend.summary("bench", {**options, "texts": texts, "batch": batch, "steps": steps}))

    def doctor(self) -> dict[str, Any]:
        """Checks this machine's driver, its GPUs and the sums between workers."""
        return dict(self._backend.summary("doctor", {"worker_program": _backend.worker_program()}))

    def start(
        self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Job[Result]:
        """Leaves the job of a call with the cluster. The call is a method of this client, or of one of its models."""
        if getattr(getattr(call, "__self__", None), "_backend", None) is not self._cluster():
            raise InputError("`call` is not this client's", "pass a method of it, or of a model from it", "call")
        bound, earlier = partial(call, *args, **kwargs), _backend.detaching.set(True)
        try:
            bound()
        except Detached as detached:
            return Job(detached.args[0], self._backend, bound)
        finally:
            _backend.detaching.reset(earlier)
        raise InputError("`call` has ended without needing a job", "call it directly", "call")

    def job(self, id: str) -> Job[Any]:
        """The cluster's job that has this id, or whose id starts so."""
        return Job(Job(id, self._cluster()).status()["id"], self._backend)

    def jobs(self) -> pd.DataFrame:
        """The cluster's jobs, oldest first."""
        return pd.DataFrame(self._cluster().summary("jobs", {})["jobs"])

    def close(self) -> None:
        """Ends this machine's idle workers, which frees their memory. The next call starts others."""
        self._backend.close()

    def _cluster(self) -> Backend:
        if not self._backend.url:
            raise InputError("only a cluster keeps jobs", "call `cctop.connect`, or set CCTOP_COORDINATOR")
        return self._backend

    def _model(self, model: Path) -> Model:
        return Model(_required("model", model), self._backend)

    def _questions(self, given: dict[str, Any]) -> pa.Table:
        import pyarrow.parquet

        with tempfile.TemporaryDirectory() as scratch:
            output = os.path.join(scratch, "questions.parquet")
            self._backend.run("export_questions", {**given, "output": output})
            return pyarrow.parquet.read_table(output)


def connect(
    url: str,
    *,
    token: str | None = None,
    tls_ca: Path | None = None,
    min_workers: int | None = None,
    max_workers: int | None = None,
    job_name: str | None = None,
) -> Client:
    """A client whose calls run on the cluster at `url`. The token's default is CCTOP_TOKEN."""
    limits = {"min_workers": min_workers, "max_workers": max_workers, "job_name": job_name}
    backend = Backend(url=_required("url", url or None), token=token, tls_ca=tls_ca, **limits)
    # A wrong address or token should show here.
    backend.run("jobs", {})
    return Client(backend)


def _required(name: str, value: Result | None) -> Result:
    if value is None:
        raise InputError(f"`{name}` is missing", "pass it", name)
    return value
