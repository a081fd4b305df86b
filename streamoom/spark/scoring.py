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
from streamoom.predictors.base import SymbolPredictor
from streamoom.snls.factor import LARGEST
from streamoom.snls.forecaster import SNLSForecaster

with suppress(ImportError):
    import pyarrow as pa
    from pyarrow import compute

Model: TypeAlias = SymbolPredictor | SNLSForecaster

STREAM, TIE, BITS = "stream", "tie", "bits"


def copier(model: Model) -> Callable[[], Model]:
    """A picklable maker of copies of the model as it is now."""
    if not isinstance(model, SymbolPredictor | SNLSForecaster):
        raise TypeError(
            f"model must be a symbol predictor, such as Predictor(), or an SNLSForecaster(), "
            f"not {brief(model)}"
        )
    saved = archive.dumps(model)
    # Making a model is several times quicker than loading one, which tells on short streams.
    make = partial(type(model), **archive.loads(saved)._get_params())
    return make if archive.dumps(make()) == saved else partial(archive.loads, saved)


def input_of(model: Model) -> str:
    if isinstance(model, SNLSForecaster):
        return "numbers"
    return "symbols without a key" if model.key is None else "symbols with a key"


class Scorer(NamedTuple):
    new_model: Callable[[], Model]
    symbol: str
    key: str | None
    order: list[str]

    def scored(self, model: Model, table: pa.Table) -> pa.Table:
        """Teach `model` the rows, and add their bits. The rows stay where they are."""
        places = self._places(table)
        symbols = table[self.symbol]
        bits = np.full(len(table), np.nan)
        if isinstance(model, SNLSForecaster):
            bits[places] = _learn_values(model, _floats(symbols)[places])
        else:
            keys = None if self.key is None else table[self.key]
            bits[places] = _learn_symbols(model, symbols, keys, places)
        return table.append_column(BITS, pa.array(bits, mask=np.isnan(bits)))

    def _places(self, table: pa.Table) -> NDArray[Any]:
        """The rows that have a place in a stream, in order."""
        ranks = [*self.order, self.symbol, self.key or TIE, TIE]
        places: NDArray[Any] = compute.sort_indices(
            table, [(name, "ascending") for name in dict.fromkeys(ranks)]
        ).to_numpy()
        for name in (STREAM, *self.order):
            column = table[name]
            if column.null_count or pa.types.is_floating(column.type):
                places = places[~column.is_null(nan_is_null=True).to_numpy()[places]]
        return places


def _floats(column: pa.ChunkedArray) -> Floats:
    """What `float` gives, and NaN for null. Arrow's own cast rounds decimals differently."""
    return np.asarray(column.to_numpy(), np.float64)


def _learn_values(model: SNLSForecaster, values: Floats) -> Floats:
    """A value that cannot be learnt is a missing reading: time passes, so a season keeps step."""
    bits, begin = np.full(len(values), np.nan), 0
    for gap in np.flatnonzero(~(np.abs(values) <= LARGEST)).tolist():
        bits[begin:gap] = model.learn_sequence(values[begin:gap])
        model.skip_one()
        begin = gap + 1
    bits[begin:] = model.learn_sequence(values[begin:])
    return bits


def _learn_symbols(
    model: SymbolPredictor,
    symbols: pa.ChunkedArray,
    keys: pa.ChunkedArray | None,
    places: NDArray[Any],
) -> Floats:
    # Asking changes no model, and raises just what learning would.
    ys, usable = _checked(symbols, places, partial(model.codelength_one, {model.key: 0}))
    bits = np.full(len(places), np.nan)
    if keys is None:
        bits[usable] = model.learn_sequence(ys[usable])
    else:
        names, named = _checked(keys, places, lambda key: model.novelty_proba_one({model.key: key}))
        usable &= named
        bits[usable] = model.learn_sequence(ys[usable], names[usable])
    return bits


def _checked(
    column: pa.ChunkedArray, places: NDArray[Any], check: Callable[[Any], object]
) -> tuple[NDArray[np.object_], NDArray[np.bool_]]:
    """The Python values at those places, and whether each passes the check."""
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    distinct = _python_values(encoded.dictionary)
    passes = np.zeros(len(distinct), np.bool_)
    for code, value in enumerate(distinct):
        with suppress(ValueError):
            check(value)
            passes[code] = True
    codes = encoded.indices.to_numpy()[places]
    return np.array(distinct, object)[codes], passes[codes]


def _python_values(array: pa.Array) -> list[Any]:
    try:
        return list(array.to_pylist())
    except UnicodeDecodeError:  # Spark lets any bytes pass for a string
        raw = array.cast(pa.large_binary()).to_pylist()
        return [None if text is None else text.decode(errors="surrogateescape") for text in raw]
