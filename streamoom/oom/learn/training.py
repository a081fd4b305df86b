"""Reads the data of `fit_oom`, in each of the forms that it may take, into a sample."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, brief
from streamoom._native.jit import Codes
from streamoom.oom import checks
from streamoom.oom.letters import INPUT, OUTPUT, Codebook, flattened, letters_of, marker_test
from streamoom.oom.sample import Sample, sample_of

MAX_SYMBOLS = 1 << 24  # keeps memory near 1 GB, and every step short enough for Ctrl-C
MAX_OPERATORS = 1 << 14


class TrainingData(NamedTuple):
    sample: Sample
    alphabet: tuple[Symbol, ...]
    input_alphabet: tuple[Symbol, ...] | None


def training_data(
    symbols: Iterable[Any],
    inputs: Iterable[Any] | None,
    missing: Any,
    lengths: Iterable[int] | None,
    alphabet: Sequence[Symbol] | None,
) -> TrainingData:
    """Check and encode the arguments of `fit_oom` that have these names."""
    listed = () if alphabet is None else checks.alphabet(alphabet)
    if any(map(marker_test(missing), listed)):
        raise ValueError(f"{brief(missing)} marks missing symbols, so it cannot be in the alphabet")
    outputs, controls = Codebook(OUTPUT, listed, is_open=alphabet is None), None
    symbols, own_lengths = _joined(symbols)
    if own_lengths is not None and lengths is not None:
        raise ValueError("a list of sequences has its own lengths, so leave out `lengths`")
    codes, given = outputs.encode(symbols, missing), None
    if len(codes) == 0:
        raise ValueError("symbols is empty, so there is nothing to estimate from")
    if codes.max() < 0:
        raise ValueError("every symbol is missing, so there is nothing to estimate from")
    if inputs is not None:
        inputs, input_lengths = _joined(inputs)
        _require_same_lengths(own_lengths, input_lengths)
        controls = Codebook(INPUT, (), is_open=True)
        given = controls.encode(inputs)
    n_inputs = len(controls or ()) or 1
    _require_few(len(outputs), n_inputs)
    n, text = n_inputs * len(outputs), letters_of(codes, given, len(outputs), n_inputs)
    if (lengths := own_lengths or lengths) is not None:
        text = np.insert(text, _starts(lengths, len(text)), n)
    input_alphabet = None if controls is None else tuple(controls.codes)
    return TrainingData(sample_of(text, n, n_inputs=n_inputs), tuple(outputs.codes), input_alphabet)


def _joined(values: Any) -> tuple[Any, list[int] | None]:
    """The values end to end, and the lengths if they came as a list of sequences."""
    if isinstance(values, Iterator):
        values = list(islice(values, MAX_SYMBOLS + 1))  # it may never end
    if hasattr(values, "to_numpy") and len(values.shape) == 1 and _is_nested(values.to_numpy()):
        values = values.to_numpy()  # a series of lists, as grouping gives
    _require_short(len(values) if isinstance(values, Sized) else 0)
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) == 2 and shape[1] != 1:
        raise ValueError(
            f"expected a sequence or one column, and got shape {shape}: pass list(array) if each "
            "row is a sequence, or a tuple for each row if it is one symbol"
        )
    if not _is_nested(values):
        return values, None
    if odd := [each for each in values if not _is_sequence(each)]:
        raise TypeError(f"expected a list of sequences, and one of them is {brief(odd[0])}")
    sequences = list(map(flattened, values))
    lengths = list(map(len, sequences))
    _require_short(sum(lengths))
    is_column = set(lengths) == {1}  # hmmlearn's, as a list
    if all(type(each) is np.ndarray and each.dtype == sequences[0].dtype for each in sequences):
        return np.concatenate(sequences), None if is_column else lengths
    plain = (each.tolist() if _has_plain_items(each) else each for each in sequences)
    return list(chain.from_iterable(plain)), None if is_column else lengths


def _is_nested(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or (type(values) is np.ndarray and values.ndim == 1)
    return listed and len(values) > 0 and _is_sequence(values[0])


def _is_sequence(value: Any) -> bool:
    """Whether a value is a list or an array. A str or a tuple can be a symbol."""
    return isinstance(value, list) or len(getattr(value, "shape", ())) > 0


def _has_plain_items(sequence: Any) -> bool:
    return isinstance(sequence, np.ndarray) and sequence.dtype.kind not in "mM"


def _require_short(length: int) -> None:
    if length > MAX_SYMBOLS:
        raise ValueError(f"fit_oom takes at most {MAX_SYMBOLS:,} symbols: use an OOMPredictor")


def _require_few(n_outputs: int, n_inputs: int) -> None:
    if n_outputs > MAX_OPERATORS:
        raise ValueError(
            f"fit_oom takes at most {MAX_OPERATORS:,} distinct symbols, not {n_outputs:,}: "
            "merge the rare ones"
        )
    if n_inputs * n_outputs > MAX_OPERATORS:
        raise ValueError(
            f"fit_oom takes at most {MAX_OPERATORS:,} pairs of an input and a symbol, not "
            f"{n_inputs:,} x {n_outputs:,}: merge the rare ones, or put numbers into bins"
        )


def _require_same_lengths(of_symbols: list[int] | None, of_inputs: list[int] | None) -> None:
    if of_inputs is None or of_inputs == of_symbols:
        return
    if of_symbols is None or len(of_inputs) != len(of_symbols):
        n_sequences = len(of_symbols or [0])
        raise ValueError(
            f"inputs has {len(of_inputs):,} sequences, and symbols has {n_sequences:,}"
        )
    k = int(np.flatnonzero(np.subtract(of_inputs, of_symbols))[0])
    raise ValueError(f"sequence {k} has {of_inputs[k]:,} inputs for {of_symbols[k]:,} symbols")


def _starts(lengths: Iterable[int], n_symbols: int) -> Codes:
    """Where each sequence that is not empty begins."""
    sizes = np.array(
        list(islice(lengths, MAX_SYMBOLS + 1)) if isinstance(lengths, Iterable) else ()
    )
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu":
        raise TypeError(f"lengths must be a sequence of whole numbers, not {brief(lengths)}")
    if sizes.min() < 0:
        raise ValueError(f"lengths cannot be negative, as {sizes.min()} is")
    if (total := sum(sizes.tolist())) != n_symbols:
        raise ValueError(f"lengths sum to {total:,}, and there are {n_symbols:,} symbols")
    return np.asarray((np.cumsum(sizes) - sizes)[sizes > 0], np.int32)
