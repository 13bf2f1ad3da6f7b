"""A trained model."""

from __future__ import annotations

import json
import os
import pathlib
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from . import _backend, _options, _tables
from ._backend import Backend
from ._errors import InputError
from ._options import Id, Path, Table, Texts
from ._report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TOPIC_COLUMNS = ["id", "name", "size", "parent", "description", "phrases", "examples", "labels", "split_from"]


class Model:
    """A taxonomy that predicts. Edits change this object, and reach a folder only through `save`.

    A topic is given by its id or its name. A model can stand wherever a model's path can, and can be pickled.
    """

    def __init__(self, path: Path | None, backend: Backend) -> None:
        self._backend, self._editing = backend, threading.Lock()
        # If `path` is another model, its private folder lasts only as long as it does.
        self._source = path
        self._path = self._private_folder() if path is None else _absolute(path)
        # The folder that is the user's, with its topics as they were when this model last equalled it.
        self._saved: tuple[str, Any] | None = None

    @classmethod
    def _written(cls, operation: str, arguments: Mapping[str, Any], backend: Backend) -> Model:
        model = cls(arguments["output"], backend)
        backend.run(operation, {**arguments, "output": model._path})
        return model._opened() if arguments["output"] else model

    def _opened(self) -> Model:
        self._saved = (self._path, self._read()["listing"])
        return self

    def __fspath__(self) -> str:
        return self._path

    def __repr__(self) -> str:
        listing = self._read()["listing"]
        return f"<cctop.Model {listing['model'][:12]} with {len(listing['topics'])} topics>"

    @property
    def id(self) -> str:
        """The id of the job that made the model."""
        return str(self._read()["listing"]["model"])

    @property
    def origin(self) -> dict[str, Any]:
        """How it was learnt: the encoder, the options, and the numbers of texts and answers."""
        return dict(self._read()["origin"])

    @property
    def changes(self) -> dict[str, Any] | None:
        """What the update that made it changed, if an update made it."""
        changes: dict[str, Any] | None = self._read()["changes"]
        return changes

    def topics(self) -> pd.DataFrame:
        """A row for each topic, with its id, name, size, parent, description, phrases and typical texts."""
        rows = [{"description": ""} | topic for topic in self._read()["listing"]["topics"]]
        return pd.DataFrame(rows, columns=_TOPIC_COLUMNS).astype({"parent": "Int64", "split_from": "Int64"})

    def groups(self) -> pd.DataFrame:
        """A row for each group of topics."""
        columns = ["id", "name", "size", "parent", "description"]
        return pd.DataFrame(self._read()["listing"]["groups"], columns=columns).astype({"parent": "Int64"})

    def predict(self, texts: Texts, **options: Unpack[_options.Predict]) -> Any:
        """The columns of `cctop predict`, with a row for each row of the texts."""
        own = None if _tables.is_in_files(texts) else _tables.joined(texts)
        given = {**options, "model": self, "texts": texts if own is None else own}
        summary, batches = self._backend.run("predict", given)
        table = pa.Table.from_batches(batches)
        if own is not None:
            kept = options.get("keep") or []
            table = _tables.with_own_columns(
                table, own, summary["id_column"], [kept] if isinstance(kept, str) else kept
            )
        return _tables.like(texts, table, same_rows=True)

    def probabilities(self, texts: Texts, **options: Unpack[_options.Inference]) -> pd.DataFrame:
        """Each topic's probability for each row, with the topics' ids as columns. A row without a text gets zeros."""
        summary, batches = self._backend.run("probabilities", {**options, "model": self, "texts": texts})
        index = texts.index if isinstance(texts, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(_tables.matrix_of(batches, summary["width"]), index, summary["ids"])

    def embed(self, texts: Texts, **options: Unpack[_options.Inference]) -> np.ndarray:
        """The model's vector for each row. A row without a text gets zeros."""
        summary, batches = self._backend.run("embed", {**options, "model": self, "texts": texts})
        return _tables.matrix_of(batches, summary["width"])

    def discover(self, texts: Texts, *, min_score: float | None = None, **options: Unpack[_options.Source]) -> Any:
        """A row for each group of texts that fits no topic yet, with the highest score first."""
        found = self._ask("discover", options, texts=texts, min_score=min_score)
        columns = ["score", "size", "phrases", "examples", "nearest_topic_id", "nearest_topic_name", "ids"]
        return _tables.like(texts, pa.table({name: [group[name] for group in found["groups"]] for name in columns}))

    def explain(
        self, texts: Texts, ids: Id | Iterable[Id] | None = None, **options: Unpack[_options.Source]
    ) -> list[dict[str, Any]]:
        """Why the texts with these ids have their topics. The default is every text, up to 100."""
        if ids is None:
            texts = texts if _tables.is_in_files(texts) else _tables.joined(texts)
            predictions = _tables.to_arrow("texts", self.predict(texts, **options))
            ids = predictions.filter(predictions["topic_id"].is_valid())["id"].to_pylist()
        return list(self._ask("explain", options, texts=texts, ids=_strings(ids)))

    def eval(self, texts: Texts, **options: Unpack[_options.Eval]) -> dict[str, Any]:
        """Scores against labels, or against `pairs` that the model never trained on."""
        return dict(self._ask("eval", options, texts=texts))

    def diff(
        self, new: Path, texts: Texts, *, pairs: Table = None, **options: Unpack[_options.Inference]
    ) -> dict[str, Any]:
        """What the `new` model does differently on the texts."""
        return dict(self._backend.summary("diff", {**options, "old": self, "new": new, "texts": texts, "pairs": pairs}))

    def report(self, texts: Texts, output: Path | None = None, **options: Unpack[_options.Report]) -> Report:
        """One page on the texts' topics, which a notebook shows. With `output`, it is also written there."""
        return Report(**self._ask("report", options, texts=texts, output=output))

    def update(
        self,
        texts: Texts = None,
        pairs: Table = None,
        *,
        forget: Table = None,
        output: Path | None = None,
        force: bool = False,
        **options: Unpack[_options.Update],
    ) -> Model:
        """The next model, in which old topics keep their ids. `forget` is a list of ids, or a table."""
        if texts is None and pairs is None and forget is None and not options:
            raise InputError("there is nothing to update with", "pass `texts`, `pairs` or `forget`", "texts")
        given = {"model": self, "texts": texts, "pairs": pairs, "forget": forget, "output": output, "force": force}
        return self._written("update", {**options, **given}, self._backend)

    def export(self, output: Path | None = None, *, force: bool = False) -> Model:
        """A copy that predicts alike and holds nobody's texts."""
        return self._written("export", {"model": self, "output": output, "force": force}, self._backend)

    def save(self, output: Path | None = None, *, force: bool = False) -> None:
        """Writes the model, by default to where it was loaded from or last saved.

        It replaces that model unless somebody else has changed it. Replacing any other takes `force`.
        """
        if output is None and self._saved is None:
            raise InputError("this model has never been saved", "pass `output`", "output")
        with self._editing:
            folder, listing = self._saved or ("", None)
            target = folder if output is None else _absolute(output)
            if target == self._path:
                return
            if target == folder and not force:
                with suppress(InputError):
                    force = self._backend.summary("read", {"model": folder})["listing"] == listing
            self._backend.run("copy", {"model": self, "output": target, "force": force})
            self._path = target if self._is_users() else self._path
            self._saved = (target, self._read()["listing"])

    def show(
        self, topic: Id, texts: Texts = None, *, examples: int = 5, **options: Unpack[_options.Source]
    ) -> dict[str, Any]:
        """A topic's or a group's typical, varied and borderline texts, and its nearest topics."""
        return dict(self._ask("show", options, topic=str(topic), texts=texts, examples=examples))

    def rename(self, topic: Id, name: str) -> Model:
        """Gives a topic or a group a name, which it keeps through updates."""
        return self._edit({"action": "rename", "topic": str(topic), "name": name})

    def name(self, names: Table = None, texts: Texts = None, **options: Unpack[_options.Naming]) -> Any:
        """Names many topics, from a dict or a table, or with a language model. `dry_run` returns its prompts."""
        if options.get("llm") is None:
            return self._change("edit", options, names=names, texts=texts)
        if options.get("dry_run"):
            return self._ask("name_with_llm", options, names=names, texts=texts)
        return self._change("name_with_llm", options, names=names, texts=texts)

    def merge(self, topics: Iterable[Id], *, into: Id | None = None) -> Model:
        """Makes several topics one. It keeps the id and name of `into`, or else of the first."""
        return self._edit({"action": "merge", "topics": _strings(topics), "into": None if into is None else str(into)})

    def retire(self, topic: Id) -> Model:
        """Stops predicting a topic."""
        return self._edit({"action": "retire", "topic": str(topic)})

    def split(
        self,
        topic: Id,
        into: int | None = None,
        *,
        by: Iterable[Id] | None = None,
        name: str | None = None,
        texts: Texts = None,
        **options: Unpack[_options.Source],
    ) -> Model:
        """Divides a topic `into` so many, or splits off the subject of the texts whose ids are `by`."""
        if (into is None) == (by is None):
            raise InputError("a split takes either `into` or `by`", "pass one of them", "into")
        how = {"action": "split-by", "ids": _strings(by), "name": name} if by is not None else None
        return self._edit(
            {"topic": str(topic), **(how or {"action": "split", "into": _count("into", into)})}, texts, options
        )

    def move(
        self,
        ids: Id | Iterable[Id],
        to: Id,
        *,
        new: bool = False,
        only: bool = False,
        texts: Texts = None,
        **options: Unpack[_options.Source],
    ) -> Model:
        """Puts texts in a topic, which is made if it is `new`. Unless `only`, others of their subject follow."""
        edit = {"action": "move", "ids": _strings(ids), "to": str(to), "new": bool(new), "only": bool(only)}
        return self._edit(edit, texts, options)

    def group(
        self,
        name: str | None = None,
        topics: Iterable[Id] = (),
        *,
        auto: int | None = None,
        texts: Texts = None,
        **options: Unpack[_options.Source],
    ) -> Model:
        """Puts topics or groups in the group of this name, or all the topics in `auto` groups by their nearness."""
        if (name is None) == (auto is None):
            raise InputError("a group takes either `name` or `auto`", "pass one of them", "name")
        if name is None:
            return self._edit({"action": "auto-group", "count": _count("auto", auto)}, texts, options)
        return self._edit({"action": "group", "name": name, "topics": _strings(topics)})

    def ungroup(self, topics: Id | Iterable[Id]) -> Model:
        """Takes topics or groups out of their groups."""
        return self._edit({"action": "ungroup", "topics": _strings(topics)})

    def undo(self) -> Model:
        """Takes back the latest edit, even one from before an update."""
        return self._edit({"action": "undo"})

    def __getstate__(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch, "model")
            self._backend.run("copy", {"model": self, "output": folder})
            return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    def __setstate__(self, files: dict[str, bytes]) -> None:
        Model.__init__(self, None, _backend.default)
        for name, content in files.items():
            file = pathlib.Path(self._path, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

    def _read(self) -> Any:
        return self._backend.summary("read", {"model": self})

    def _ask(self, operation: str, options: Mapping[str, Any], **arguments: Any) -> Any:
        return self._backend.summary(operation, {**options, **arguments, "model": self})

    def _edit(self, edit: dict[str, Any], texts: Texts = None, options: Mapping[str, Any] | None = None) -> Model:
        if not isinstance(edit.get("name", ""), str | None):
            raise InputError(f"`name` cannot be {edit['name']!r}", "pass a string", "name")
        return self._change("edit", options or {}, edit=json.dumps(edit), texts=texts)

    def _change(self, operation: str, options: Mapping[str, Any], **arguments: Any) -> Model:
        with self._editing:
            if self._is_users():
                copy = self._private_folder()
                self._backend.run("copy", {"model": self, "output": copy})
                self._path = copy
            self._ask(operation, options, **arguments)
        return self

    def _is_users(self) -> bool:
        return self._saved is not None and self._saved[0] == self._path

    def _private_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="cctop-")
        weakref.finalize(self, _remove, folder, os.getpid())
        return os.path.join(folder, "model")


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _absolute(path: Path) -> str:
    if not _tables.is_path(path) or not (name := os.fspath(path)):
        raise InputError(f"{path!r:.60} is not a model's path", "give `model` or `output` a folder or a URL")
    return name if "://" in name else os.path.realpath(os.path.expanduser(name))


def _strings(ids: Id | Iterable[Id]) -> list[str]:
    return [str(id) for id in ids] if isinstance(ids, Iterable) and not isinstance(ids, str) else [str(ids)]


def _count(name: str, number: object) -> int:
    if not isinstance(number, int | np.integer) or number < 0:
        raise InputError(f"`{name}` cannot be {number!r}", "pass a whole number", name)
    return int(number)
