import pytest

import streamoom as so
from tests.interrupts import check_all_or_nothing


@pytest.mark.parametrize("learnt", [3, 300])
@pytest.mark.parametrize(("x", "y"), [({"a": 1}, 2), ({"a": 1}, "new"), ({"a": 1, "b": 0}, 2)])
def test_a_classifier_learns_an_event_or_does_not(learnt, x, y):
    def observe(model):
        model.learn_one({"b": 0}, "later")
        return model.n_learnt, model.predict_proba_one(x)

    model = so.SNMLClassifier(max_memory_mb=1)
    for label in [*range(learnt), 2]:
        model.learn_one({"a": label % 2}, label)
    check_all_or_nothing(model, lambda twin: twin.learn_one(x, y), observe)


@pytest.mark.parametrize(
    ("key", "y"), [(9, "b"), ("new", "b" * 300_000), (9, "end")], ids=[0, 1, 2]
)
def test_a_history_takes_a_symbol_or_does_not(key, y):
    model = so.History(2, key="case", end="end", max_memory_mb=1)
    for case in range(10):
        model.learn_one({"case": case}, "a" * 100_000)
    check_all_or_nothing(
        model,
        lambda twin: twin.learn_one({"case": key}, y),
        lambda twin: (twin.transform_one({"case": key}), twin.nbytes, twin.n_open_keys),
    )


@pytest.mark.parametrize("grow", [lambda tree: tree.extend("cabd" * 30), lambda t: t.append("c")])
def test_a_suffix_tree_takes_a_chunk_or_does_not(grow):
    def observe(tree):
        tree.extend("dcab")
        return len(tree), tree.find_all("ab"), tree.continuations("c")

    tree = so.SuffixTree()
    tree.extend("abab")
    check_all_or_nothing(tree, grow, observe)
