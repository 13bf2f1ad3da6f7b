"""The Python package against the command."""

import pickle
import re
import shutil
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from answering import LABEL_OF
from mock_llm import MockLlm
from support import ROOT, TICKETS, Cctop, files_of, read_rows

FRAME = pd.read_csv(TICKETS)
TEXTS = FRAME["text"].tolist()


def test_results_equal_the_commands(
    package: ModuleType, cctop: Cctop, tiny: Path, pairs: Path, tiny_model: Path
) -> None:
    answers = package.sample_pairs(FRAME, 300, label_column="label")
    assert answers["id_a"].tolist() == [row["id_a"] for row in read_rows(pairs)]
    model = package.train(FRAME, answers, encoder=tiny, frozen=True, num_topics=5)
    assert model.topics()["name"].tolist() == [
        one["name"] for one in cctop.json("topics", "list", tiny_model)["topics"]
    ]
    cctop("predict", tiny_model, TICKETS, "--top", 2, "--multi", "--keep", "label", "-o", "topics.parquet")
    pd.testing.assert_frame_equal(
        model.predict(FRAME, top=2, multi=True, keep="label"), pd.read_parquet("topics.parquet")
    )
    cctop("embed", TICKETS, "--model", tiny_model, "-o", "vectors.npy")
    assert np.array_equal(package.embed(TEXTS, model=model), np.load("vectors.npy"))
    assert package.eval(model, FRAME, label_column="label") == cctop.json(
        "eval", model.__fspath__(), TICKETS, "--label-column", "label"
    )
    assert model.explain(FRAME, "T002") == cctop.json("explain", tiny_model, TICKETS, "T002")["texts"]
    assert model.show(1) == cctop.json("topics", "show", tiny_model, 1)
    assert package.diff(tiny_model, model, FRAME)["moved"] == 0
    assert package.discover(model, FRAME).empty
    summary = cctop.json("report", tiny_model, TICKETS, "-o", "report.html")
    assert package.report(tiny_model, TICKETS).summary == summary | {"output": "-"}
    chances = model.probabilities(FRAME)
    assert np.allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert chances.idxmax(axis=1).tolist() == model.predict(FRAME)["topic_id"].tolist()
    assert package.eval(None, FRAME, label_column="label", predictions=FRAME["label"].tolist())["acc"] == 1
    assert package.export(model).predict(FRAME).equals(model.predict(FRAME))
    assert package.bench(FRAME, encoder=tiny, steps=1, batch=4)["batch"] == 4


def test_each_kind_of_frame_comes_back_with_every_row(package: ModuleType, tiny_model: Path) -> None:
    model, texts = package.load(tiny_model), [TEXTS[0], None, "", TEXTS[1], " ", TEXTS[0]]
    first, second = model.predict(TEXTS[:2])["topic_id"]
    expected = [first, None, None, second, None, first]
    index = pd.MultiIndex.from_arrays([[9, 9, 4, 3, 2, 1], list("aabbcc")])
    odd = {7: [1, "a", 2.5, None, {}, []], "when": pd.date_range("2026-01-01", periods=6, tz="UTC")}
    for given, kind in [
        (texts, pd.DataFrame),
        (iter(texts), pd.DataFrame),
        (np.array(texts, object), pd.DataFrame),
        ({"text": texts}, pd.DataFrame),
        ([{"text": text} for text in texts], pd.DataFrame),
        (pd.Series(texts, index, "category", "body"), pd.DataFrame),
        (pd.DataFrame({"Text": texts} | odd, index), pd.DataFrame),
        (pl.DataFrame({"text": texts}), pl.DataFrame),
        (pl.LazyFrame({"text": texts}), pl.DataFrame),
        (pl.Series(texts), pl.DataFrame),
        (pa.table({"text": pa.chunked_array([texts[:2], texts[2:]])}), pa.Table),
    ]:
        found = model.predict(given)
        assert type(found) is kind
        if isinstance(given, pd.Series | pd.DataFrame):
            assert found.index.equals(index)
        assert (pa.table(found)["topic_id"].to_pylist(), pa.table(found)["id"].to_pylist()) == (expected, [*range(6)])
    assert model.predict(FRAME.set_index("id"))["id"].tolist() == FRAME["id"].tolist()
    assert list(model.predict([])) == list(model.predict(FRAME[:0])) == list(model.predict(TICKETS))


def test_a_list_needs_none_of_the_columns_that_a_model_remembers(package: ModuleType, tiny: Path) -> None:
    frame = FRAME.rename(columns={"text": "Body", "id": "Key"})
    model = package.train(frame, labels=FRAME["label"], text_column="Body", id_column="Key", encoder=tiny, frozen=True)
    assert model.predict(TEXTS)["topic_name"].equals(model.predict(frame)["topic_name"])
    assert model.update(["zebra zenith"]).predict(frame)["id"].equals(frame["Key"])


def test_edits_reach_a_folder_only_through_save(package: ModuleType, cctop: Cctop, tiny_model: Path) -> None:
    before = files_of(shutil.copytree(tiny_model, "model"))
    model = package.load("model").rename(0, "First").merge([1, 2]).group("Both", ["First", 1]).split(3, 2).undo()
    model.move("T001", "Own", new=True, only=True).name({4: "Last"}).retire(3).ungroup(1)
    assert files_of("model") == before
    assert model.predict(FRAME)["topic_name"][0] == "Own" and model.groups()["name"].tolist() == ["Both"]
    model.save()
    assert [one["name"] for one in cctop.json("topics", "list", "model")["topics"]] == model.topics()["name"].tolist()
    assert pickle.loads(pickle.dumps(model)).predict(FRAME).equals(model.predict(FRAME))

    cctop("topics", "rename", "model", "Last", "A colleague's")
    with pytest.raises(package.InputError, match="`force`"):
        model.rename("First", "Mine").save()
    model.save("elsewhere")
    later = package.load("elsewhere").update(forget=["T002"], output="next")
    assert later.changes["parent"] == model.id and "Mine" in set(later.topics()["name"])
    assert TEXTS[1] not in str(later.topics()["examples"].tolist())


def test_any_function_can_answer(package: ModuleType, cctop: Cctop, tiny: Path) -> None:
    def pair(a: str, b: str) -> bool:
        assert FRAME.set_index("id")["text"][a.id] == a
        return LABEL_OF[a] == LABEL_OF[b]

    for questions, answerer in [("pairs", pair), ("picks", lambda text, _: LABEL_OF[text])]:
        options = {"budget": 20, "questions": questions, "encoder": tiny}
        assert package.ask(FRAME, f"{questions}.csv", answerer=answerer, by="ana", **options)["added"] == 20
        package.ask(FRAME, f"simulated-{questions}.csv", simulate="label", by="ana", **options)
        rows = [[row | {"at": ""} for row in read_rows(f"{name}{questions}.csv")] for name in ("", "simulated-")]
        assert rows[0] == rows[1]

    replies = iter([True, False])
    with pytest.raises(StopIteration):
        package.ask(FRAME, "short.csv", answerer=lambda *_: next(replies), budget=9, encoder=tiny)
    assert package.withdraw("short.csv", "function") == 2
    with pytest.raises(package.InputError, match="`answerer` returned 'no'"):
        package.ask(FRAME, "short.csv", answerer=lambda *_: "no", budget=9, encoder=tiny)

    form = package.ask(FRAME, "none.csv", export=40, encoder=tiny)
    form["same"] = form["text_a"].map(LABEL_OF) == form["text_b"].map(LABEL_OF)
    assert package.train(FRAME, [form, "pairs.csv"], encoder=tiny).origin["answers"] > 40
    with MockLlm() as llm:
        assert package.ask(FRAME, "llm.csv", llm="mock", llm_url=llm.flags[-1], budget=5, encoder=tiny)
        llm.shutdown()
    assert len(llm.requests) == 5


def test_vectors_and_patches_cross_as_arrays(package: ModuleType, cctop: Cctop) -> None:
    codes = pd.factorize(FRAME["label"])[0]
    vectors = np.eye(8)[codes] + np.random.default_rng(0).normal(0, 0.1, (100, 8))
    model = package.train(TEXTS[:50], labels=codes[:50], vectors=vectors[:50])
    assert model.predict(TEXTS[50:], vectors=vectors[50:].tolist())["topic_name"].astype(int).tolist() == [*codes[50:]]

    table = pd.DataFrame(vectors, columns=[*"abcdefgh"])
    table.assign(label=codes).to_parquet("table.parquet")
    cctop("patch", "table.parquet", "--label-column", "label", "--num-clusters", 5, "--budget", 16, "-o", "patches.npy")
    found = package.patch(table, 5, labels=codes, budget=16)
    assert list(found.rows) == list(table) and np.array_equal(found.rows, np.load("patches.npy"))
    assert np.array_equal(package.patch(vectors, 5, labels=codes, budget=16).rows, found.rows)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"text_column": "body"}, "text_column"),
        ({"texts": 5}, "texts"),
        ({"texts": ["\ud800"]}, "texts"),
        ({"texts": []}, "texts"),
        ({"num_topics": 0}, "num_topics"),
        ({"num_topics": "five"}, "num_topics"),
        ({"seed": -1}, "seed"),
        ({"recipe": "best"}, "recipe"),
        ({"recipe": "kmeans"}, "num_topics"),
        ({"device": "tpu"}, "device"),
        ({"labels": [1, 2]}, "labels"),
        ({"pairs": [("T001", "nobody", True)]}, "pairs"),
        ({"pairs": [(1,)]}, "pairs"),
        ({"vectors": np.ones((3, 4))}, "vectors"),
        ({"vectors": [[1], [1, 2]]}, "vectors"),
        ({"closed": True}, "closed"),
    ],
)
def test_bad_input_names_its_argument(package: ModuleType, arguments: dict[str, Any], name: str) -> None:
    with pytest.raises(package.InputError) as caught:
        package.train(**{"texts": FRAME} | arguments)
    assert caught.value.argument == name and f"`{name}`" in str(caught.value) and "--" not in str(caught.value)
    assert isinstance(caught.value, ValueError) and str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_misspelt_argument_is_a_type_error_and_a_doubt_is_a_warning(package: ModuleType, tiny: Path) -> None:
    with pytest.raises(TypeError, match="`topics`"):
        package.train(FRAME, topics=3)
    with pytest.warns(package.DataWarning, match="`billling` is close to `billing`") as caught:
        package.train(FRAME, labels=["billling", *FRAME["label"][1:]], encoder=tiny, frozen=True)
    assert caught[0].filename == __file__


def test_every_command_is_a_function_and_in_the_reference(package: ModuleType, cctop: Cctop) -> None:
    commands = set(re.findall(r"^  ([a-z][a-z-]+)  ", cctop("--help").stdout, re.MULTILINE)) - {"completions", "help"}
    assert len(commands) > 20 and all(callable(getattr(package, name.replace("-", "_"))) for name in commands)
    reference = (ROOT / "docs/reference/python.md").read_text()
    classes = (package.Model, package.Job, package.Page, package.Client)
    names = {*package.__all__, *(name for kind in classes for name in vars(kind) if name[0] != "_")}
    assert not [name for name in names if not re.search(rf"[`.]{name}\b", reference)]
