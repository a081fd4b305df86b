"""Scores one stream's rows, held in an Arrow table. Nothing here knows of Spark."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamoom._core.symbols import brief
from streamoom._native.jit import Floats
from streamoom._storage import archive
from streamoom.predictors import columns
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.records.values import LATEST_TIME
from streamoom.snls.forecaster import SNLSForecaster
from streamoom.snls.gaps import learn_with_gaps

with suppress(ImportError):
    import pyarrow as pa
    from pyarrow import compute

Model: TypeAlias = SymbolPredictor | SNLSForecaster

# Columns that are added to the user's: the name of a row's stream, a number that rises with the
# row's place in the input frame, and the result.
STREAM, ROW_NUMBER, BITS = "stream", "row_number", "bits"


def model_factory(model: Model) -> Callable[[], Model]:
    """Return a picklable function that makes copies of the model as it is now."""
    if not isinstance(model, SymbolPredictor | SNLSForecaster):
        raise TypeError(
            f"model must be a symbol predictor, such as Predictor(), or an SNLSForecaster(), "
            f"not {brief(model)}"
        )
    saved = archive.dumps(model)
    # Making a model is several times quicker than loading one, which tells on short streams.
    make = partial(type(model), **archive.loads(saved)._get_params())
    return make if archive.dumps(make()) == saved else partial(archive.loads, saved)


def describe_input(model: Model) -> str:
    """Say what the model reads. Models with the same description can share a checkpoint."""
    if isinstance(model, SNLSForecaster):
        return "numbers"
    return "symbols without a key" if model.key is None else "symbols with a key"


def describe_fields(model: Model) -> set[str]:
    """Name the time and the fields that the model reads."""
    time = getattr(model, "time", None)
    fields = {f"the field {name!r}" for name in columns.field_names(model)}
    return fields if time is None else {*fields, f"the time {time!r}"}


class Roles(NamedTuple):
    """The aliases of the columns that `score` reads."""

    by: list[str]
    symbol: str
    key: str | None
    order: list[str]
    fields: dict[Any, str]  # the model's features and attributes, by its own names
    time: str | None


class Scorer(NamedTuple):
    """What a worker needs to score a stream: a maker of models, and the columns to read."""

    new_model: Callable[[], Model]
    roles: Roles

    def add_bits(self, model: Model, table: pa.Table) -> pa.Table:
        """Teach `model` the rows in order, and return the table with a column of their bits."""
        indices = self._sorted_indices(table)
        symbols = table[self.roles.symbol]
        bits = np.full(len(table), np.nan)
        if isinstance(model, SNLSForecaster):
            bits[indices] = learn_with_gaps(model, _as_floats(symbols)[indices])
        else:
            indices, learnt = self._learn_symbols(model, table, indices)
            bits[indices] = learnt
        return table.append_column(BITS, pa.array(bits, mask=np.isnan(bits)))

    def _learn_symbols(
        self, model: SymbolPredictor, table: pa.Table, indices: NDArray[Any]
    ) -> tuple[NDArray[Any], Floats]:
        """Teach a predictor the rows at the indices. Return those that it took, and their bits."""
        # Asking changes no model, and raises just what learning would.
        x = {} if model.key is None else {model.key: 0}
        symbols, valid = _values_and_validity(
            table[self.roles.symbol], partial(model.codelength_one, x)
        )
        keys = times = None
        if self.roles.key is not None:
            keys, valid_keys = _values_and_validity(
                table[self.roles.key], lambda key: model.novelty_proba_one({model.key: key})
            )
            valid &= valid_keys
        if self.roles.time is not None and getattr(model, "time", None) is not None:
            times = _as_floats(_in_seconds(table[self.roles.time]))
            valid &= np.abs(times) < LATEST_TIME
        indices = indices[valid[indices]]
        fields = {
            name: _python_values(_in_seconds(table[self.roles.fields[name]].take(indices)))
            for name in columns.field_names(model)
        }
        keys, times = (None if each is None else each[indices] for each in (keys, times))
        return indices, columns.learn(model, symbols[indices], keys, fields, times).bits

    def _sorted_indices(self, table: pa.Table) -> NDArray[Any]:
        """Return the rows' indices in learning order, without rows that lack a stream or order."""
        sort_keys = [(name, "ascending") for name in dict.fromkeys([*self.roles.order, ROW_NUMBER])]
        indices: NDArray[Any] = compute.sort_indices(table, sort_keys).to_numpy()
        for name in (STREAM, *self.roles.order):
            column = table[name]
            if column.null_count or pa.types.is_floating(column.type):
                indices = indices[~column.is_null(nan_is_null=True).to_numpy()[indices]]
        return indices


def _as_floats(column: pa.ChunkedArray) -> Floats:
    """Convert as `float` does, with NaN for null. Arrow's own cast rounds decimals otherwise."""
    return np.asarray(column.to_numpy(), np.float64)


def _in_seconds(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn dates and timestamps into seconds since 1970, as a model does, and leave all else."""
    if pa.types.is_date32(column.type):
        return compute.multiply(column.cast(pa.int32()).cast(pa.float64()), 86_400.0)
    if pa.types.is_timestamp(column.type):
        microseconds = column.cast(pa.timestamp("us", column.type.tz)).cast(pa.int64())
        return compute.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    return column


def _values_and_validity(
    column: pa.ChunkedArray, check: Callable[[Any], object]
) -> tuple[NDArray[np.object_], NDArray[np.bool_]]:
    """Return the Python values, and whether `check` accepts each."""
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    distinct = _python_values(encoded.dictionary)
    valid = np.zeros(len(distinct), np.bool_)
    for code, value in enumerate(distinct):
        with suppress(ValueError):
            check(value)
            valid[code] = True
    codes = encoded.indices.to_numpy()
    return np.array(distinct, object)[codes], valid[codes]


def _python_values(array: pa.Array) -> list[Any]:
    try:
        return list(array.to_pylist())
    except UnicodeDecodeError:  # Spark lets any bytes pass for a string
        raw = array.cast(pa.large_binary()).to_pylist()
        return [None if text is None else text.decode(errors="surrogateescape") for text in raw]
