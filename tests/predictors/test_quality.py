import lzma

import numpy as np
import pytest

import streamoom as so
from tests.streams import markov_chain, source_text, word_stream


@pytest.mark.parametrize("kind", [so.Predictor, so.SuffixTreePredictor])
def test_text_takes_far_fewer_bits_than_lzma_gives_it(kind):
    text = source_text().encode()
    assert kind(alphabet=range(256)).learn_sequence(text).sum() < 0.85 * 8 * len(
        lzma.compress(text)
    )


@pytest.mark.parametrize("size", [2, 27, 256, 5_000])
def test_uniform_noise_costs_its_entropy(size):
    noise = np.random.default_rng(size).integers(size, size=100_000)
    assert so.Predictor(alphabet=range(size)).learn_sequence(noise).mean() < np.log2(size) + 0.005


def test_a_markov_chain_costs_what_its_own_order_would():
    symbols = markov_chain(30_000, 6)
    right_order = so.MarkovPredictor(order=1, alphabet=range(6)).learn_sequence(symbols).mean()
    assert so.Predictor(alphabet=range(6)).learn_sequence(symbols).mean() < right_order + 0.005


def test_an_open_alphabet_costs_no_more_on_known_symbols():
    words = word_stream(30_000)
    known = np.ones(len(words), bool)
    known[np.unique(words, return_index=True)[1]] = False
    closed = so.Predictor(alphabet=range(3_001)).learn_sequence(words)
    assert so.Predictor().learn_sequence(words)[known].mean() < 1.01 * closed[known].mean()


def test_the_tree_finds_repeats_that_no_short_context_can():
    noise = np.random.default_rng(0).integers(2, size=30_000)
    bits = so.SuffixTreePredictor().learn_sequence(np.tile(noise, 2))
    assert bits[:30_000].mean() > 0.99
    assert bits[31_000:].mean() < 0.02
