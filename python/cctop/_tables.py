"""Turns what users hold into Arrow tables, and results back into the same kind of thing."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ._errors import InputError

# The library reads a lone column of this name as whichever one it looks for first.
BARE = ""
_TABLES = ("texts", "pairs", "classes", "forget", "predictions", "names", "table", "labels")
_ANSWER_COLUMNS = {2: ("id_a", "topic"), 3: ("id_a", "id_b", "same")}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_in_files(texts: Any) -> bool:
    return texts is None or is_path(texts) or (_is_several("texts", texts) and any(map(is_path, texts)))


def joined(texts: Any) -> pa.Table:
    """Texts that are in memory, as one table."""
    if _is_several("texts", texts):
        return pa.concat_tables([to_arrow("texts", part) for part in texts], promote_options="permissive")
    return to_arrow("texts", texts)


def native_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Each table becomes a list whose items are paths or lists of batches."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if "labels" in given and "table" not in given:
        given |= {"texts": _labelled(given.get("texts"), given.pop("labels"), given), "label_column": "label"}
    for name in given.keys() & _TABLES:
        parts = given[name] if _is_several(name, given[name]) else [given[name]]
        given[name] = [os.fspath(part) if is_path(part) else _batches(to_arrow(name, part)) for part in parts]
    if "vectors" in given and not is_path(given["vectors"]):
        vectors = _matrix("vectors", given["vectors"], np.float32)
        given["vectors"] = (vectors.shape[1], pa.record_batch({"values": vectors.ravel()}))
    return given


def to_arrow(name: str, value: Any) -> pa.Table:
    """`name` is the argument's."""
    try:
        return _to_arrow(name, value)
    except InputError:
        raise
    except (TypeError, ValueError, pa.ArrowException) as error:
        hint = "pass a list, a pandas or Polars frame, an Arrow table or a path"
        raise InputError(f"`{name}` cannot be read as a table: {error}", hint, name) from None


def like(given: Any, table: pa.Table, *, same_rows: bool = False) -> Any:
    """The table as the kind of frame that was given, or as pandas's."""
    if isinstance(given, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return table
    if _is_polars(given):
        return sys.modules["polars"].from_arrow(table)
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        # Whole numbers with a gap would become floats.
        if pa.types.is_integer(column.type) and column.null_count > 0:
            frame[name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    if same_rows and isinstance(given, pd.DataFrame | pd.Series):
        frame.index = given.index
    return frame


def with_own_columns(predictions: pa.Table, texts: pa.Table, id_column: str | None, kept: Iterable[str]) -> pa.Table:
    """The library reads every cell as text, so the ids and the kept columns get their types back."""
    own = {_plain(name): name for name in texts.column_names}
    for name, source in [("id", id_column or "id"), *((name, name) for name in kept)]:
        if (found := source if source in texts.column_names else own.get(_plain(source))) is not None:
            column = texts[found]
        elif name == "id" and (id_column is None or texts.column_names == [BARE]):
            column = pa.array(np.arange(len(texts)))
        else:
            continue
        predictions = predictions.set_column(predictions.column_names.index(name), name, column)
    return predictions


def matrix_of(batches: list[pa.RecordBatch], width: int) -> np.ndarray:
    return np.array(batches[0].column(0)).reshape(-1, width)


def _to_arrow(name: str, value: Any) -> pa.Table:
    if _is_polars(value):
        value = (value.collect() if hasattr(value, "collect") else value).to_arrow()
    if isinstance(value, pa.Table):
        return value
    if isinstance(value, pd.DataFrame):
        columns = [(str(label), _column(column)) for label, column in value.items()]
        levels = [level for level in value.index.names if level is not None and level not in value.columns]
        columns += [(str(level), _column(value.index.get_level_values(level))) for level in levels]
        return pa.table([column for _, column in columns], names=[label for label, _ in columns])
    if isinstance(value, Mapping):
        if name == "names":
            return pa.table({"topic": _column(map(str, value)), "name": _column(value.values())})
        return pa.table({str(label): _column(column) for label, column in value.items()})
    if isinstance(value, pa.RecordBatch | pa.RecordBatchReader):
        return pa.table(value)
    if name == "table":
        return pa.table({str(number): column for number, column in enumerate(_matrix(name, value, np.float64).T)})
    most_sides = 2 if name == "pairs" else 1
    if isinstance(value, set | bytes) or (isinstance(value, np.ndarray) and value.ndim > most_sides):
        raise TypeError("it is not one column in a fixed order")
    rows = value if hasattr(value, "__len__") else list(value)
    first = next(iter(rows), None)
    if isinstance(first, Mapping):
        return _to_arrow(name, pd.DataFrame(list(rows)))
    if name == "pairs":
        if not isinstance(first, tuple | list | np.ndarray) or len(first) not in _ANSWER_COLUMNS:
            raise TypeError("an answer is (id, id, same) or (id, topic)")
        return pa.table([_column(column) for column in zip(*rows, strict=True)], names=_ANSWER_COLUMNS[len(first)])
    column = _column(rows)
    if pa.types.is_nested(column.type):
        raise TypeError("its items are lists")
    return pa.table({{"classes": "name", "labels": "label", "predictions": "topic_id"}.get(name, BARE): column})


def _column(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    values = values if isinstance(values, pd.Series | pd.Index | np.ndarray) else list(values)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # A spreadsheet's column may mix numbers and text.
        return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.large_string())


def _matrix(name: str, value: Any, kind: type[np.floating]) -> np.ndarray:
    try:
        rows = value.tolist() if isinstance(value, pd.Series) else value
        matrix = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, kind)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` is not an array of numbers: {error}", "pass rows of one length", name) from None
    if matrix.ndim != 2:
        raise InputError(f"`{name}` has the shape {matrix.shape}", "pass an array with two sides", name)
    return matrix


def _labelled(texts: Any, labels: Any, given: Mapping[str, Any]) -> pa.Table:
    if is_in_files(texts) or "label_column" in given:
        hint = "pass it with texts that are in memory, or else name a column with `label_column`"
        raise InputError("`labels` has no rows to go with", hint, "labels")
    table, column = joined(texts), to_arrow("labels", labels).column(0)
    if len(column) != len(table):
        raise InputError(f"there are {len(column)} `labels` for {len(table)} texts", "pass one for each", "labels")
    if table.column_names == [BARE]:
        table = table.rename_columns(["text"])
    return table.select([name for name in table.column_names if _plain(name) != "label"]).append_column("label", column)


def _is_several(name: str, value: Any) -> bool:
    """A list of strings is texts or names, except that no answer is a string."""

    def is_table(item: Any) -> bool:
        is_frame = isinstance(item, os.PathLike | pd.DataFrame | pa.Table) or _is_polars(item)
        return is_frame or (name == "pairs" and isinstance(item, str))

    return isinstance(value, list | tuple) and (all(map(is_table, value)) if value else name == "pairs")


def _is_polars(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
