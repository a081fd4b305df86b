"""Says which fields have moved a prediction, in the user's own names."""

import numpy as np

from streamoom._core.symbols import brief
from streamoom._native.jit import Floats32, Records
from streamoom.predictors.records import situations as places
from streamoom.predictors.records.schema import Schema
from streamoom.predictors.records.step import RecordModel

_SHOWN, _LEAST_BITS = 6, 0.005
_NAMES = {
    places.LAST: "the last symbol",
    places.SECOND_LAST: "the one before",
    places.SEEN: "the symbols so far",
    places.BURST: "the symbols at the last {}",
    places.EARLIER_BURST: "those at the {} before",
    places.COARSE_GAP: "the last gap in {}",
    places.EARLIER_GAP: "the gap before",
    places.AGE: "the age by {}",
    places.HOUR: "the hour of {}",
}
_CHANGES = {0: "left out", places.REPEATED: "unchanged", places.CHANGED: "changed"}


def describe(model: RecordModel, schema: Schema, digits: Records) -> list[str]:
    """The contexts with the greatest effects on the digits that were last scored."""
    effects, found = model.correction.effects, []
    for k, context in enumerate(effects.contexts):
        bits, count = 0.0, 0
        for place in np.flatnonzero(effects.rows[: len(digits), k] >= 0):
            row, digit = model.rows.rows[effects.rows[place, k]], model.correction.digits[place]
            effect = row.sums / (row.precisions + effects.strengths[k])
            without = digit.proba @ np.exp(effect[digits[place].value] - effect) * digit.scale
            bits, count = bits + np.log2(without), max(count, int(row["count"]))
        if abs(bits) >= _LEAST_BITS:
            names = [_name(model, schema, int(place)) for place in context.values if place]
            found.append((bits, f"{', '.join(names)} (count {count:,})"))
    found.sort(key=lambda line: -abs(line[0]))
    return [f"  {bits:+.2f} bits  {text}" for bits, text in found[:_SHOWN]]


def _name(model: RecordModel, schema: Schema, place: int) -> str:
    if place < places.FIRST_FIELD:
        return _NAMES[place].format(brief(schema.time))
    field, kind = divmod(place - places.FIRST_FIELD, places.PLACES_PER_FIELD)
    name, own = brief(schema.names[field]), model.coming[place - kind :]
    if kind == places.CHANGE:
        return f"{name} {_CHANGES[int(own[kind])]}"
    if kind == places.PREVIOUS:
        return f"before that {_value(schema, field, own[kind])}"
    if kind == places.VALUE or not own[places.BAND]:
        return f"{name} = {_value(schema, field, own[places.VALUE])}"
    return f"{name} {_band(model.fields.samples[field], own, kind == places.FINE_BAND)}"


def _value(schema: Schema, field: int, hashed: float) -> str:
    for label, code in schema.labels[field].items():
        if places.short_hash(int(np.float64(code).view(np.int64))) == hashed:
            return brief(label)
    return "this very value" if hashed else "absent"


def _band(sample: np.record, own: Floats32, fine: bool) -> str:
    numbers = sample["numbers"][: sample["n_seen"]]
    band, n_bands = (
        (own[places.FINE_BAND], places.N_FINE_BANDS) if fine else (own[places.BAND], places.N_BANDS)
    )
    low, high = np.quantile(numbers, [(band - 1) / n_bands, band / n_bands], method="nearest")
    return f"from about {low:.4g} to {high:.4g}"
