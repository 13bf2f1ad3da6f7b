"""The estimator under scikit-learn's own tools."""

import pickle
from itertools import combinations
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import TICKETS

FRAME = pd.read_csv(TICKETS)
TEXTS, LABELS = FRAME["text"].tolist(), FRAME["label"].to_numpy(str)


def test_cross_validation_in_other_processes(package: ModuleType) -> None:
    assert cross_val_score(package.TopicClassifier(frozen=True), FRAME["text"], LABELS, cv=2, n_jobs=2).min() > 0.8


def test_minus_one_is_unlabelled_and_a_pickle_stands_alone(package: ModuleType) -> None:
    truth = 10 * np.unique(LABELS, return_inverse=True)[1]
    estimator = clone(package.TopicClassifier(frozen=True))
    with pytest.raises(NotFittedError):
        estimator.predict(TEXTS)
    estimator.fit(TEXTS, np.where(np.arange(100) < 30, truth, -1))
    assert estimator.classes_.tolist() == [0, 10, 20, 30, 40] and estimator.score(TEXTS, truth) > 0.85
    chances, stored = estimator.predict_proba([*TEXTS, ""]), pickle.dumps(estimator)
    assert np.allclose(chances.sum(1), 1) and np.allclose(chances[-1], 0.2)
    folder = Path(estimator.model_)
    del estimator
    assert not folder.exists()
    assert np.array_equal(pickle.loads(stored).predict_proba([*TEXTS, ""]), chances)


def test_links_alone_decide_the_topics(package: ModuleType) -> None:
    # Two of the labels are one topic here, which the texts alone would not show.
    truth = np.char.replace(LABELS, "login", "billing")
    links = list(combinations(range(24), 2))
    must = [(a, b) for a, b in links if truth[a] == truth[b]]
    cannot = [(TEXTS[a], TEXTS[b]) for a, b in links if truth[a] != truth[b]]
    estimator = package.TopicClassifier(frozen=True).fit(TEXTS, must_link=must, cannot_link=cannot)
    assert adjusted_rand_score(truth[:24], estimator.predict(TEXTS[:24])) == 1
    with pytest.raises(package.InputError, match="`must_link`"):
        estimator.fit(TEXTS, must_link=[(0, 100)])


def test_it_stands_anywhere_in_a_pipeline(package: ModuleType) -> None:
    first = make_pipeline(package.TopicClassifier(frozen=True), LogisticRegression())
    assert first.fit(FRAME[["text"]][:70], LABELS[:70]).score(FRAME[["text"]][70:], LABELS[70:]) > 0.8
    last = make_pipeline(TfidfVectorizer(), package.TopicClassifier())
    assert last.fit(TEXTS, LABELS).score(TEXTS, LABELS) > 0.9
