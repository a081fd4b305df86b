"""What each step of a re-estimation costs, in nominal nanoseconds.

The figures are rough timings from one processor. They pace a live stream's work, and depend on
sizes alone, so that results never depend on the clock. `Sample` has the two basic ones.
"""

from streamoom.oom.sample import CALL_COST, Sample

WORD_LOOKUP = 30  # a binary search among the frequent words
_NUMBERING, _LETTER = 10, 2  # to sort a word's number, and to add each of its symbols
_COUNTING, _CELL = 30, 4  # to sort a triple, and to clear and copy a cell of the table of pairs
_TREE_STEP = 10  # to move a position one node down the suffix tree
_CLASSIFYING = 8  # to copy a position of the window, count it and find its class
_KERNEL_CALLS = 8_000  # the Python around one block of CLG


def numbering_words(sample: Sample, length: int) -> int:
    return CALL_COST + (_NUMBERING + _LETTER * length) * len(sample.text)


def counting_words(sample: Sample, n_words: int) -> int:
    return 2 * CALL_COST + _COUNTING * len(sample.text) + _CELL * n_words**2


def counting_controls(sample: Sample, n_cells: int) -> int:
    return 2 * CALL_COST + _COUNTING * len(sample.text) + _CELL * n_cells


def power_step(n_words: int, n_vectors: int) -> int:
    return CALL_COST + n_words * n_vectors * (n_words + 4 * n_vectors) // 8


def singular_vectors(n_words: int, n_vectors: int) -> int:
    return CALL_COST + n_words * (10 * n_words + n_vectors**2)


def solving_from_tables(sample: Sample, dim: int, n_cells: int) -> int:
    return 4 * sample.model_cost(dim) + n_cells * (8 + dim) // 16


def reverse_states(sample: Sample, dim: int, n_letters: int) -> int:
    return 3 * sample.model_cost(dim) + n_letters * sample.symbol_cost(dim)


def collecting_states(sample: Sample, dim: int, n_states: int) -> int:
    return n_states * (sample.symbol_cost(dim) + dim // 2)


def summing_states(sample: Sample, dim: int, n_sums: int) -> int:
    return 2 * sample.model_cost(dim) + 2 * n_sums


def solving_from_tree(sample: Sample, dim: int, n_sums: int) -> int:
    return 6 * sample.model_cost(dim) + n_sums * (8 + dim // 8)


def filtering_and_adding(sample: Sample, dim: int, n_states: int) -> int:
    return 2 * n_states * sample.symbol_cost(dim)


def beginning_clg(sample: Sample, dim: int) -> int:
    return 2 * sample.model_cost(dim)


def forward_backward(sample: Sample, dim: int, length: int, n_entries: int) -> int:
    return length * sample.symbol_cost(dim) + _KERNEL_CALLS + n_entries


def reading_words(sample: Sample, depth: int) -> int:
    return _TREE_STEP * depth * len(sample.text)


def beginning_job(sample: Sample, dim: int) -> int:
    return _CLASSIFYING * len(sample.text) + 4 * sample.model_cost(dim)


def memory_test(sample: Sample) -> int:
    return 8 * CALL_COST + 4 * _CLASSIFYING * len(sample.text)


def drift_test(block: Sample, dim: int) -> int:
    return 2 * (len(block.text) * block.symbol_cost(dim) + block.model_cost(dim))
