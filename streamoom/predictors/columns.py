"""Learns events from plain columns, in the order given. It needs no library of tables."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from streamoom._core.symbols import Symbol
from streamoom._native.jit import Floats
from streamoom.predictors import bulk
from streamoom.predictors.base import SymbolPredictor
from streamoom.predictors.records.values import ABSENT, encoded


def field_names(model: Any) -> list[Symbol]:
    """The features and the attributes that a model reads, if it reads any."""
    schema = getattr(model, "_schema", None)
    return list(schema.names) if schema else []


def learn(
    model: SymbolPredictor,
    symbols: Collection[Any],
    keys: Collection[Any] | None,
    fields: Mapping[Any, Collection[Any]],
    times: Floats | None,
    *,
    hits: bool = False,
    guesses: bool = False,
) -> bulk.Results:
    """What a loop over `learn_one` does, with the results from just before each event.

    `fields` has a column of hashable values for each of `field_names`. `times` are in seconds, and
    the caller has checked them.
    """
    engine, schema, length = model._engine, model._schema, len(symbols)
    batches = bulk.batches(engine, symbols, keys, 1 if schema or hits or guesses else None)
    inputs = np.empty((length, schema.n_inputs if schema else 0))
    if schema:
        inputs[:, -1] = ABSENT if schema.time is None else times
        for place, name in enumerate(schema.names):
            codes = {value: encoded(value) for value in dict.fromkeys(fields[name])}
            inputs[:, place] = np.fromiter(map(codes.__getitem__, fields[name]), float, length)
            with model._lock:
                schema.remember(place, codes)
    results = bulk.new_results(length, guesses)._replace(hits=np.zeros(length * hits, np.int8))
    begin = 0
    for batch in batches:
        end = begin + len(batch.symbols.indices)
        if schema:
            batch = batch._replace(inputs=inputs[begin:end].view(np.int64))
        bulk.learn_batch(engine, batch, results.cut(begin, end), model._lock)
        begin = end
    return results
