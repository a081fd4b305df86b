"""A sequence's situation: all that contexts are made from, as a row of small whole numbers.

They are held as float32, beside the other parts' numbers for each history, so hashes have 24 bits.
A 0 means that nothing is known.
"""

import math
from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats32, Integers, Record, Records, inline, kernel, record, wide
from streamoom._storage.fields import UNLIMITED, saved
from streamoom.context.table import mix
from streamoom.predictors.records.values import LARGEST_NUMBER

(
    NOTHING,  # always 0
    SET,  # the last code modulo the number of sets, each of which has weights and counts
    LAST,
    SECOND_LAST,
    SEEN,  # the set of symbols so far
    BURST,  # the set of symbols that came at the very time of the last
    EARLIER_BURST,
    GAP,  # between the last two events; this and the next five are classes of a logarithm
    FINE_GAP,
    COARSE_GAP,
    EARLIER_GAP,
    AGE,  # from the first event to the last
    FINE_AGE,
    HOUR,
    WEEKDAY,
    FIRST_FIELD,
) = range(16)
# Then these places follow for each field.
(
    VALUE,
    PREVIOUS,  # its value one event earlier
    CHANGE,  # whether the last event repeated it, changed it or left it out
    BAND,  # of a number, by its rank among the field's others
    FINE_BAND,
    COARSE,  # a number's band, or a category's value
    PLACES_PER_FIELD,
) = range(7)

REPEATED, CHANGED = 1, 2
N_BANDS, N_FINE_BANDS = 6, 24
HOUR_SECONDS, DAY_SECONDS = 3_600, 86_400
VALUE_BITS = 24

_SAMPLE_SIZE = 128
_LONGEST_MEMORY = 2**15  # numbers, after which the sample follows a drift
_SAMPLE = record(  # a reservoir sample of a field's numbers (Vitter, 1985), in order
    n_seen=saved(np.int64),
    numbers=saved(np.float64, *UNLIMITED, (_SAMPLE_SIZE,)),
)
_LAYOUT = record(n_features=np.int64, n_sets=np.int64)


class Fields(NamedTuple):
    """What is kept about the fields: the features first, and then the attributes."""

    layout: Records  # (1,)
    samples: Records  # (fields,)


def new_fields(n_features: int, n_fields: int, n_sets: int) -> Fields:
    return Fields(np.array([(n_features, n_sets)], _LAYOUT), np.zeros(n_fields, _SAMPLE))


def width(n_fields: int) -> int:
    """The length of a situation."""
    return FIRST_FIELD + PLACES_PER_FIELD * n_fields


@inline
def input_at(inputs: Integers, place: int) -> float:
    """One of an event's inputs, as `values.encoded` gave it."""
    return float(np.int64(inputs[place]).view(np.float64))


@kernel
def short_hash(value: int) -> int:
    """A hash of `VALUE_BITS` bits, which is never 0."""
    return max(mix(mix(0, value), 0) & (2**VALUE_BITS - 1), 1)


@inline
def _n_below(sample: Record, number: float, inclusive: bool) -> int:
    low, high = 0, min(sample.n_seen, _SAMPLE_SIZE)
    while low < high:
        middle = (low + high) >> 1
        if sample.numbers[middle] < number or (inclusive and sample.numbers[middle] == number):
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _sample_number(sample: Record, number: float) -> None:
    place = size = min(sample.n_seen, _SAMPLE_SIZE)
    sample.n_seen += 1
    if size == _SAMPLE_SIZE:
        place = short_hash(sample.n_seen) % min(sample.n_seen, _LONGEST_MEMORY)
        if place >= _SAMPLE_SIZE:
            return
    while place > 0 and sample.numbers[place - 1] > number:
        sample.numbers[place], place = sample.numbers[place - 1], place - 1
    while place + 1 < size and sample.numbers[place + 1] < number:
        sample.numbers[place], place = sample.numbers[place + 1], place + 1
    sample.numbers[place] = number


@inline
def _set_field(situation: Floats32, fields: Fields, inputs: Integers, field: int) -> None:
    first, value = FIRST_FIELD + PLACES_PER_FIELD * field, input_at(inputs, field)
    situation[first + PREVIOUS], situation[first + CHANGE] = situation[first + VALUE], 0
    if value != value and field >= fields.layout[0].n_features:
        return  # an absent attribute keeps its last value
    hashed = short_hash(inputs[field]) if value == value else 0
    situation[first + CHANGE] = REPEATED if hashed == situation[first + VALUE] else CHANGED
    situation[first + VALUE] = situation[first + COARSE] = hashed
    situation[first + BAND] = situation[first + FINE_BAND] = 0
    if value <= LARGEST_NUMBER:
        sample = fields.samples[field]
        twice_rank = _n_below(sample, value, False) + _n_below(sample, value, True) + 1
        rank = twice_rank / (2 * min(sample.n_seen, _SAMPLE_SIZE) + 2)
        situation[first + BAND] = situation[first + COARSE] = 1 + wide(rank * N_BANDS)
        situation[first + FINE_BAND] = 1 + wide(rank * N_FINE_BANDS)


@inline
def add_features(situation: Floats32, fields: Fields, inputs: Integers) -> None:
    """Take in what is known before the next symbol."""
    for field in range(fields.layout[0].n_features):
        _set_field(situation, fields, inputs, field)


@inline
def add_fields(situation: Floats32, fields: Fields, inputs: Integers, learning: bool) -> None:
    """Take in all the fields of an event that has come."""
    for field in range(len(fields.samples)):
        _set_field(situation, fields, inputs, field)
        if learning and input_at(inputs, field) <= LARGEST_NUMBER:
            _sample_number(fields.samples[field], input_at(inputs, field))


@inline
def add_symbol(situation: Floats32, fields: Fields, code: int, seen: int) -> None:
    """Take in an event's symbol. Above its 32 bits, `code` counts the symbols that had it."""
    situation[SET] = (code + 1) & (fields.layout[0].n_sets - 1)
    situation[SECOND_LAST], situation[LAST] = situation[LAST], short_hash(code)
    situation[SEEN] = short_hash(seen)


@inline
def _time_class(seconds: float, octaves: float) -> int:
    """A span's class: 0 for NaN, 1 for no time at all, and then one for every so many octaves."""
    if not seconds > 0:
        return wide(seconds == 0)
    return 2 + wide(math.log2(1 + seconds) / octaves)


@inline
def add_time(situation: Floats32, code: int, time: float, gap: float, age: float) -> None:
    """Take in an event's time. What is not known is NaN."""
    if gap != 0:
        situation[EARLIER_BURST], situation[BURST] = situation[BURST], 0
    situation[BURST] = wide(situation[BURST]) | 1 << (code % VALUE_BITS)
    situation[EARLIER_GAP], situation[COARSE_GAP] = situation[COARSE_GAP], _time_class(gap, 4.0)
    situation[GAP], situation[FINE_GAP] = _time_class(gap, 1.5), _time_class(gap, 0.4)
    if time == time:
        situation[AGE], situation[FINE_AGE] = _time_class(age, 1.5), _time_class(age, 0.4)
        situation[HOUR] = 1 + math.floor(time / HOUR_SECONDS) % 24
        situation[WEEKDAY] = 1 + math.floor(time / DAY_SECONDS) % 7
