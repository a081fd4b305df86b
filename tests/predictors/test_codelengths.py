"""The properties that make codelengths honest, for every predictor."""

import math
from functools import partial

import constriction
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamoom import testing
from tests.streams import KINDS, markov_chain, source_text, word_stream

pytestmark = pytest.mark.parametrize("kind", KINDS)

SIZE = 20  # more than one digit can spell
settings_of = st.fixed_dictionaries(
    {"alphabet": st.sampled_from([None, range(SIZE)]), "end": st.sampled_from([None, 3])}
)
# Some are long enough for the OOM to be estimated several times.
streams = st.lists(st.integers(0, SIZE - 1), max_size=40) | st.builds(
    markov_chain, st.integers(0, 2_000), st.sampled_from([2, 5, SIZE]), st.integers(0, 9)
)
few = settings(max_examples=12)


@few
@given(st.integers(0, 900), st.sampled_from([None, range(3)]), st.sampled_from([None, 0]))
def test_all_strings_of_a_length_sum_to_one(kind, learnt, alphabet, end):
    make = partial(kind, alphabet=alphabet, end=end)
    testing.check_sums_to_one(make, range(3), 3, markov_chain(learnt, 3))


@pytest.mark.parametrize("closed", [False, True])
def test_codes_of_several_digits_sum_to_one_even_while_learning(kind, closed):
    symbols = word_stream(4_000, 500).tolist()
    model = kind(alphabet=range(501) if closed else None)
    model.learn_sequence(symbols[:-100])
    for symbol in symbols[-100:]:
        proba, novelty = model.predict_proba_one({}), model.novelty_proba_one({})
        assert len(proba) > 15 * 16
        total = sum(2 ** -model.codelength_one({}, known) for known in proba)
        assert total + novelty == pytest.approx(1, abs=1e-12)
        given_out = (1 - novelty) * proba[symbol] if symbol in proba else novelty
        assert model.learn_sequence([symbol]) == pytest.approx(-math.log2(given_out), abs=1e-9)


@few
@given(settings_of, streams, st.integers(0, 2_000))
def test_a_prefix_does_not_depend_on_what_follows(kind, options, symbols, cut):
    testing.check_prefix(partial(kind, **options), symbols, cut % (len(symbols) + 1))


@given(settings_of, streams, st.lists(st.integers(0, 2_000), max_size=4), st.integers(0, 7))
def test_bulk_equals_the_loop_however_it_is_cut(kind, options, symbols, cuts, n_keys):
    keys = np.random.default_rng(0).integers(n_keys, size=len(symbols)).tolist() if n_keys else None
    make = partial(kind, key="case" if n_keys else None, **options)
    testing.check_bulk_equals_loop(make, symbols, [cut % (len(symbols) + 1) for cut in cuts], keys)


@settings(max_examples=6)
@given(settings_of, streams)
def test_predicting_and_scoring_change_nothing(kind, options, symbols):
    testing.check_purity(partial(kind, **options), symbols[:600])


@few
@given(streams, st.booleans())
def test_renaming_changes_nothing(kind, symbols, closed):
    names = [f"name {(7 * code) % SIZE}" for code in range(SIZE)]
    make = partial(kind, alphabet=range(SIZE) if closed else None, end=3)
    renamed = partial(kind, alphabet=sorted(names) if closed else None, end=names[3])
    testing.check_renaming(make, symbols, renamed, names.__getitem__)


@few
@given(settings_of, streams, st.integers(0, 2_000))
def test_copies_go_on_identically(kind, options, symbols, cut):
    testing.check_copies(partial(kind, **options), symbols, cut % (len(symbols) + 1))


def test_a_range_coder_round_trips_in_the_promised_size(kind):
    text = source_text()[:6_000]
    alphabet = sorted(set(text))

    def coder_model(model):
        proba = np.array(list(model.predict_proba_one({}).values()))
        return constriction.stream.model.Categorical(proba, perfect=False)

    encoder, model = constriction.stream.queue.RangeEncoder(), kind(alphabet=alphabet)
    for symbol in text:
        encoder.encode(alphabet.index(symbol), coder_model(model))
        model.learn_one({}, symbol)
    decoder = constriction.stream.queue.RangeDecoder(encoder.get_compressed())
    decoded, model = "", kind(alphabet=alphabet)
    for _ in text:
        decoded += alphabet[decoder.decode(coder_model(model))]
        model.learn_one({}, decoded[-1])
    assert decoded == text
    bits = kind(alphabet=alphabet).learn_sequence(text).sum()
    assert encoder.num_bits() == pytest.approx(bits, abs=64 + 0.002 * bits)
