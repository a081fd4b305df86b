"""The properties that make a predictor's codelengths honest, as checks for any test suite.

Each check takes `make_model`, which returns a fresh predictor, and raises `AssertionError`.
A predictor needs `learn_one`, `predict_proba_one` and `codelength_one`. Its `novelty_proba_one`,
`learn_sequence`, `key` and other ways of predicting are checked if it has them.

>>> import streamoom as so
>>> check_sums_to_one(so.Predictor, "ab", length=3, prefix="abba")
>>> check_purity(so.Predictor, "abracadabra")
"""

import copy
import math
import pickle
from collections.abc import Callable, Iterable, Sequence
from itertools import count, pairwise
from typing import Any, TypeAlias

from streamoom._core.symbols import Symbol, brief, end_symbols
from streamoom.predictors.records.schema import names_of

MakeModel: TypeAlias = Callable[[], Any]
Pairs: TypeAlias = Iterable[tuple[dict[Any, Any], Any]]  # of x and y

# For values that agree in exact arithmetic. Parts of a model may work in single precision.
TOLERANCE = 1e-5

_SECONDS = (-1e-9, 0, *(10 ** (k / 2) for k in range(-8, 24)), math.inf)
_LEVELS = (0.001, 0.1, 0.5, 0.9, 0.999)
_ONLY_KEY = 0  # of a keyed model that is given a single sequence
_LONGEST_EXAMPLE = 60
_MOST_ENUMERATED = 100  # strings, in each of `check_predictor`'s sums


def check_sums_to_one(
    make_model: MakeModel, alphabet: Sequence[Any], length: int, prefix: Sequence[Any] = ()
) -> None:
    """After `prefix`, the probabilities of all strings of that length sum to 1.

    With an open alphabet, all symbols that the model does not know count as one.
    """
    model = make_model()
    _learn_in_bulk(model, prefix)
    total = _total_probability(model, alphabet, length)
    _require(
        abs(total - 1) <= TOLERANCE,
        f"after {brief(prefix)}, the strings of length {length} have a total probability of "
        f"{total!r}, not 1",
    )


def check_prefix(make_model: MakeModel, symbols: Sequence[Any], cut: int) -> None:
    """The bits of the first `cut` symbols do not depend on what follows them."""
    alone = _learn_in_bulk(make_model(), symbols[:cut])
    followed = _learn_in_bulk(make_model(), symbols)[:cut]
    _require_same(alone, followed, "what follows changes the bits of a prefix")


def check_bulk_equals_loop(
    make_model: MakeModel,
    symbols: Sequence[Any],
    cuts: Iterable[int],
    keys: Sequence[Any] | None = None,
) -> None:
    """`learn_sequence` on the pieces between `cuts` equals the loop over events, bit for bit."""
    looped, bulked = make_model(), make_model()
    bits: list[float] = []
    for begin, end in pairwise([0, *sorted(cuts), len(symbols)]):
        piece_keys = None if keys is None else keys[begin:end]
        bits += _learn_in_bulk(bulked, symbols[begin:end], piece_keys)
    _require_same(_learn_in_loop(looped, symbols, keys), bits, "bulk differs from the loop")
    for key in dict.fromkeys([_ONLY_KEY] if keys is None else keys):
        _require_same_prediction(looped, bulked, "bulk leaves another model than the loop", key)


def check_purity(make_model: MakeModel, symbols: Sequence[Any]) -> None:
    """Predicting and scoring change nothing, and codelengths agree with the probabilities."""
    asked, left_alone = make_model(), make_model()
    x, bits = _features(asked), []
    for position, symbol in enumerate(symbols):
        _ask_everything(asked, x, symbols[position : position + 3])
        bits.append(asked.codelength_one(x, symbol))
        _require_agreement(asked, x, symbol, bits[-1], position)
        asked.learn_one(x, symbol)
        left_alone.learn_one(x, symbol)
    what = "predicting or scoring changes the model"
    _require_same(_learn_in_loop(make_model(), symbols), bits, what)
    _require_same_prediction(left_alone, asked, what)


def check_renaming(
    make_model: MakeModel,
    symbols: Sequence[Any],
    make_renamed_model: MakeModel,
    rename: Callable[[Any], Any],
) -> None:
    """Other names give the same bits. `make_renamed_model` has its `alphabet` and `end` renamed."""
    original = _learn_in_bulk(make_model(), symbols)
    renamed = _learn_in_bulk(make_renamed_model(), [rename(symbol) for symbol in symbols])
    _require_same(original, renamed, "renaming the symbols changes their bits")


def check_copies(make_model: MakeModel, symbols: Sequence[Any], cut: int) -> None:
    """A deep copy and a pickle taken after `cut` symbols go on as the original does."""
    model = make_model()
    _learn_in_bulk(model, symbols[:cut])
    copies = {"a deep copy": copy.deepcopy(model), "a pickle": pickle.loads(pickle.dumps(model))}
    bits = _learn_in_bulk(model, symbols[cut:])
    for name, twin in copies.items():
        what = f"{name} taken after {cut} symbols goes on differently"
        _require_same(bits, _learn_in_bulk(twin, symbols[cut:]), what)
        _require_same_prediction(model, twin, what)


def check_no_leak(make_model: MakeModel, events: Pairs) -> None:
    """An event's own attributes and time do not inform its prediction.

    `events` are pairs of `x` and `y`. The model names those fields in `attributes` and `time`.
    """
    model = make_model()
    own = {*names_of(model.attributes, "attributes"), getattr(model, "time", None)}
    for position, (x, y) in enumerate(events):
        known = {name: value for name, value in x.items() if name not in own}
        answers = [(model.predict_proba_one(z), model.codelength_one(z, y)) for z in (known, x)]
        _require(
            answers[0] == answers[1],
            f"at position {position}, the event's own attributes change its prediction",
        )
        model.learn_one(x, y)


def check_frame_equals_loop(make_model: MakeModel, frame: Any, symbol: Any) -> None:
    """`learn_frame` equals the loop over the table's rows in the order of their times."""
    import narwhals.stable.v2 as nw

    looped, bulked = make_model(), make_model()
    rows, time = nw.from_native(frame).rows(named=True), getattr(looped, "time", None)
    bits = [0.0] * len(rows)
    for place in sorted(range(len(rows)), key=lambda k: 0 if time is None else rows[k][time]):
        x = {name: value for name, value in rows[place].items() if name != symbol}
        bits[place] = looped.codelength_one(x, rows[place][symbol])
        looped.learn_one(x, rows[place][symbol])
    found = nw.from_native(bulked.learn_frame(frame, symbol))["bits"].to_list()
    _require_same(bits, found, "a frame differs from the loop")
    for key in dict.fromkeys(row.get(getattr(looped, "key", None)) for row in rows):
        _require_same_prediction(looped, bulked, "a frame leaves another model than the loop", key)


def check_waits(make_model: MakeModel, events: Pairs) -> None:
    """After each event that leaves its sequence open, the wait has a proper distribution.

    Its cdf rises from 0 below zero seconds to 1, and agrees with its quantiles.
    """
    model = make_model()
    for position, (x, y) in enumerate(events):
        model.learn_one(x, y)
        if y in end_symbols(getattr(model, "end", None)):
            continue
        wait = model.wait_dist_one(x)
        cdf = [wait.cdf(seconds) for seconds in _SECONDS]
        _require(
            cdf == sorted(cdf) and cdf[0] == 0 and abs(cdf[-1] - 1) <= TOLERANCE,
            f"at position {position}, the wait's cdf does not rise from 0 to 1: {brief(cdf)}",
        )
        for level in _LEVELS:
            seconds = wait.quantile(level)
            below = wait.cdf(seconds * (1 - TOLERANCE) - TOLERANCE)
            _require(
                below - TOLERANCE <= level <= wait.cdf(seconds) + TOLERANCE,
                f"at position {position}, the wait's cdf disagrees with its quantile at {level}",
            )


def check_predictor(make_model: MakeModel, alphabet: Sequence[Any]) -> None:
    """Run the checks that need only symbols, on streams that hypothesis draws from `alphabet`.

    Renaming is checked by permuting the alphabet, with the model's `end` left in place.
    It needs hypothesis: `pip install hypothesis`.
    """
    from hypothesis import given, settings
    from hypothesis import strategies as st

    listed, ends = list(alphabet), end_symbols(getattr(make_model(), "end", None))
    movable = [symbol for symbol in listed if symbol not in ends]
    length = max(int(math.log(_MOST_ENUMERATED, len(listed) + 1)), 1)

    @settings(deadline=None, report_multiple_bugs=False)
    @given(
        symbols=st.lists(st.sampled_from(listed), max_size=_LONGEST_EXAMPLE),
        cut=st.integers(0, _LONGEST_EXAMPLE),
        permuted=st.permutations(movable),
    )
    def check(symbols: list[Any], cut: int, permuted: list[Any]) -> None:
        cut %= len(symbols) + 1
        names = dict(zip(movable, permuted, strict=True))
        check_sums_to_one(make_model, listed, length, symbols)
        check_purity(make_model, symbols)
        check_prefix(make_model, symbols, cut)
        check_bulk_equals_loop(make_model, symbols, [cut])
        check_copies(make_model, symbols, cut)
        # Within a tolerance: a closed alphabet keeps its order, so sums may round differently.
        renamed = _learn_in_bulk(make_model(), [names.get(symbol, symbol) for symbol in symbols])
        original = _learn_in_bulk(make_model(), symbols)
        _require_same(original, renamed, "renaming the symbols changes their bits", TOLERANCE)

    _learn_in_bulk(make_model(), listed)  # compile before hypothesis starts its clock
    check()


def _features(model: Any, key: Symbol = _ONLY_KEY) -> dict[Any, Any]:
    field = getattr(model, "key", None)
    return {} if field is None else {field: key}


def _novelty(model: Any, x: dict[Any, Any]) -> float:
    return float(model.novelty_proba_one(x)) if hasattr(model, "novelty_proba_one") else 0.0


def _learn_in_loop(
    model: Any, symbols: Sequence[Any], keys: Sequence[Any] | None = None
) -> list[float]:
    bits = []
    for position, symbol in enumerate(symbols):
        x = _features(model, _ONLY_KEY if keys is None else keys[position])
        bits.append(model.codelength_one(x, symbol))
        model.learn_one(x, symbol)
    return bits


def _learn_in_bulk(
    model: Any, symbols: Sequence[Any], keys: Sequence[Any] | None = None
) -> list[float]:
    if not hasattr(model, "learn_sequence"):
        return _learn_in_loop(model, symbols, keys)
    if not _features(model):
        return [*map(float, model.learn_sequence(symbols))]
    keys = [_ONLY_KEY] * len(symbols) if keys is None else keys
    return [*map(float, model.learn_sequence(symbols, keys))]


def _total_probability(model: Any, alphabet: Sequence[Any], length: int) -> float:
    if length == 0:
        return 1.0
    x, outcomes = _features(model), list(alphabet)
    if _novelty(model, x) > 0:
        known = model.predict_proba_one(x)
        spares = (*alphabet, *(("new", n) for n in range(len(known) + 1)))
        outcomes = [*known, next(symbol for symbol in spares if symbol not in known)]
    total = 0.0
    for symbol in outcomes:
        rest = 1.0
        if length > 1:
            branch = copy.deepcopy(model)
            branch.learn_one(x, symbol)
            rest = _total_probability(branch, alphabet, length - 1)
        total += 2 ** -model.codelength_one(x, symbol) * rest
    return total


def _ask_everything(model: Any, x: dict[Any, Any], coming: Sequence[Any]) -> None:
    questions: dict[str, tuple[Any, ...]] = {
        "predict_one": (x,),
        "top_k": (x, 2),
        "debug_one": (x,),
        "score_sequence": (coming,),
    }
    if model.predict_proba_one(x):
        questions |= {"forecast_proba": (x, 2), "sample": (x, 2, 0)}
    for name, arguments in questions.items():
        if hasattr(model, name):
            getattr(model, name)(*arguments)
    for symbol in coming:
        model.codelength_one(x, symbol)


def _require_agreement(
    model: Any, x: dict[Any, Any], symbol: Any, bits: float, position: int
) -> None:
    proba, novelty = model.predict_proba_one(x), _novelty(model, x)
    _require(
        not proba or (min(proba.values()) > 0 and abs(sum(proba.values()) - 1) <= TOLERANCE),
        f"at position {position}, {brief(proba)} is not a positive distribution",
    )
    probability = (1 - novelty) * proba[symbol] if symbol in proba else novelty
    _require(
        probability > 0 and abs(bits + math.log2(probability)) <= TOLERANCE * max(bits, 1),
        f"at position {position}, {brief(symbol)} costs {bits!r} bits, which disagrees with its "
        f"probability of {probability!r}",
    )


def _require_same(
    expected: list[float], got: list[float], what: str, tolerance: float = 0.0
) -> None:
    _require(len(expected) == len(got), f"{what}: {len(got)} codelengths, not {len(expected)}")
    for position, wanted, bits in zip(count(), expected, got):
        if not abs(bits - wanted) <= tolerance:
            raise AssertionError(f"{what}: {bits!r} bits at position {position}, not {wanted!r}")


def _require_same_prediction(model: Any, twin: Any, what: str, key: Symbol = _ONLY_KEY) -> None:
    wanted, got = (each.predict_proba_one(_features(each, key)) for each in (model, twin))
    _require(wanted == got, f"{what}: it then predicts {brief(got)}, not {brief(wanted)}")


def _require(condition: bool, message: str) -> None:
    # Not `assert`, which `python -O` drops.
    if not condition:
        raise AssertionError(message)
