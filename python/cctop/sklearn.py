"""cctop as a scikit-learn estimator."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from . import _backend, _tables
from ._client import Client
from ._errors import InputError
from ._model import Model

Links = Iterable[tuple[int | str, int | str]]


class TopicClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from labels, of which some or all may be missing, and from pairs.

    `X` is a sequence of texts, a table whose columns are joined, or an array of numbers that stand in for an encoder.
    The parameters are those of `cctop.train`, and `options` holds any others.

    With labels, `classes_` are those labels and nothing else is predicted. Without, they are the topics' ids.
    `model_` is the whole `cctop.Model`, with any topics that it found beside the labels.
    """

    model_: Model
    classes_: np.ndarray

    def __init__(
        self,
        *,
        encoder: str | None = None,
        frozen: bool = False,
        num_topics: int | None = None,
        max_tokens: int | None = None,
        random_state: int | None = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.encoder = encoder
        self.frozen = frozen
        self.num_topics = num_topics
        self.max_tokens = max_tokens
        self.random_state = random_state
        self.options = options

    def fit(self, X: Any, y: Any = None, must_link: Links = (), cannot_link: Links = ()) -> TopicClassifier:
        """A label of -1, `None` or NaN is missing. A link is two positions in `X`, or two texts."""
        source = _source(X)
        texts = source["texts"]
        codes, labels = _encoded(y, len(texts))
        given: dict[str, Any] = {"encoder": self.encoder, "frozen": self.frozen, "num_topics": self.num_topics}
        given |= {"max_tokens": self.max_tokens, "seed": self.random_state, **(self.options or {}), **source}
        links = [*_links("must_link", must_link, texts, True), *_links("cannot_link", cannot_link, texts, False)]
        if len(labels):
            given["labels"] = [None if code < 0 else str(code) for code in codes]
        self.model_ = Client(_backend.default).train(pairs=links or None, **given)

        topics = self.model_.topics().sort_values("id")
        self.classes_ = labels if len(labels) else topics["id"].to_numpy()
        # Each topic's share in each class. Labels that the texts cannot tell apart may share a topic.
        self._shares = np.zeros((len(topics), len(labels))) if len(labels) else np.eye(len(topics))
        names = {}
        for row, (id, own) in enumerate(zip(topics["id"], topics["labels"], strict=True)):
            for code in map(int, own if len(labels) else []):
                self._shares[row, code], names[id] = 1 / len(own), str(labels[code])
        self._ids = topics["id"].tolist()
        # A label need not be a valid name.
        with suppress(InputError):
            self.model_.name(names or None)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. An empty text has the same probability for all."""
        check_is_fitted(self)
        of_topics = self.model_.probabilities(**_source(X)).reindex(columns=self._ids, fill_value=0)
        chances = of_topics.to_numpy(np.float64) @ self._shares + np.finfo(np.float64).tiny
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest of `classes_` for each text."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def transform(self, X: Any) -> np.ndarray:
        """The model's vector for each text."""
        check_is_fitted(self)
        return self.model_.embed(**_source(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.target_tags.required = False
        return tags


def _source(X: Any) -> dict[str, Any]:
    if _tables.is_path(X):
        raise InputError("`X` is a single string", "pass a sequence of texts", "X")
    rows = X.toarray() if hasattr(X, "toarray") else X
    rows = np.asarray(rows) if hasattr(rows, "__array__") else np.asarray(list(rows), object)
    if (
        rows.ndim == 2
        and rows.shape[1] > 1
        and len(rows)
        and all(isinstance(x, int | float | np.number) for x in rows[0])
    ):
        vectors = rows.astype(np.float32)
        return {"texts": [hashlib.sha256(row.tobytes()).hexdigest() for row in vectors], "vectors": vectors}
    rows = rows.reshape(len(rows), -1) if len(rows) else rows
    return {"texts": ["\n".join(str(cell) for cell in row if not pd.isna(cell)) for row in rows]}


def _encoded(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the sorted labels, or -1, and those labels."""
    given = np.full(rows, -1) if y is None else np.asarray(y)
    if given.shape not in [(rows,), (rows, 1)]:
        raise InputError(f"`y` has the shape {given.shape} for {rows} texts", "pass one label for each", "y")
    known = np.array([not (pd.isna(label) or label in (-1, "-1")) for label in given.ravel()], bool)
    codes = np.full(rows, -1)
    labels, codes[known] = np.unique(given.ravel()[known], return_inverse=True)
    return codes, labels


def _links(name: str, links: Links | None, texts: list[str], same: bool) -> Iterable[dict[str, Any]]:
    for link in () if links is None else links:
        ends = [texts[end] if isinstance(end, int | np.integer) and 0 <= end < len(texts) else end for end in link]
        if len(ends) != 2 or not all(isinstance(end, str) for end in ends):
            raise InputError(f"`{name}` holds {link!r:.60}", "a link is two positions in `X`, or two texts", name)
        yield {"text_a": ends[0], "text_b": ends[1], "same": same}
