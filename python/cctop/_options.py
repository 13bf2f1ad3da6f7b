"""The keyword arguments that several calls share. Each is the command's flag of that name, with `_` for `-`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

Path: TypeAlias = str | PathLike[str]
Table: TypeAlias = Any
"""A pandas or Polars frame, an Arrow table, a dict of columns, a path, or a list of paths that are `PathLike`."""
Texts: TypeAlias = Any
"""A table, or a list, array or series of strings. A single `str` is a path."""
Strings: TypeAlias = str | Sequence[str]
Id: TypeAlias = str | int
Precision: TypeAlias = Literal["auto", "fast", "float32", "bfloat16", "float16", "int16", "int8"]


class Hardware(TypedDict, total=False):
    device: str
    workers: int
    progress: bool


class Source(Hardware, total=False):
    text_column: Strings
    id_column: str
    label_column: str
    labels: Any
    label_separator: str
    unlabelled: Strings
    date_column: str
    date_format: str
    encoding: str
    lines: bool
    vectors: Any


class Inference(Source, total=False):
    precision: Precision


class Encoder(TypedDict, total=False):
    encoder: Path
    max_tokens: int


class Cleaning(TypedDict, total=False):
    strip: Strings
    ignore_words: Strings
    raw_texts: bool


class Classes(TypedDict, total=False):
    classes: Table
    closed: bool


class Llm(TypedDict, total=False):
    llm: str
    llm_url: str
    goal: str
    llm_concurrency: int
    no_mask: bool
    dry_run: bool


class Learning(Inference, Encoder, Cleaning, total=False):
    trust_row_numbers: bool
    frozen: bool
    seed: int
    epochs: float
    batch: int
    learning_rate: float
    weight_decay: float
    adam_epsilon: float
    dropout: float
    token_budget: int


class Train(Learning, Classes, total=False):
    recipe: Literal["default", "cc-top", "kmeans", "supervised"]
    num_topics: int
    loss: Literal["kcl", "mcl"]
    head_size: int


class Update(Learning, total=False):
    tune: bool


class Predict(Inference, total=False):
    keep: Strings
    top: int
    multi: bool
    strictness: float


class Embed(Inference, Encoder, total=False):
    pass


class Eval(Inference, total=False):
    pairs: Table
    predictions: Table
    prediction_column: str
    min_share: float


class Report(Inference, total=False):
    by: Literal["day", "week", "month"]
    title: str
    breakdown: str
    pairs: Table
    no_quotes: bool
    strictness: float
    counts: Path
    lineage: Path
    force: bool


class Naming(Source, Llm, total=False):
    pass


class Ask(Source, Encoder, Cleaning, Classes, Llm, total=False):
    questions: Literal["auto", "pairs", "picks"]
    topic: Id
    audit: int
    budget: int
    simulate: str
    wrong: float
    as_llm: bool
    by: str
    tune: bool
    frozen: bool
    seed: int
    listen: str
    page_token: str


class Bench(Embed, total=False):
    token_budget: int


class Patch(Hardware, total=False):
    features: Strings
    label_column: str
    unlabelled: Strings
    labels: Any
    pairs: Table
    id_column: str
    texts: Table
    text_column: Strings
    encoding: str
    n_init: int
    kmeans_seed: int
    count: int
    share: float
    budget: int
    round: int
    unbounded: bool
    seed: int
    metric: Literal["ari", "nmi", "silhouette"]
    method: Literal["gradient", "racos"]
    report: Path
    image: str
    force: bool
