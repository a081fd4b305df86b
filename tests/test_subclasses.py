import copy
import pickle

import pytest

import streamoom as so
from tests.test_saved import MODELS


def subclass(kind):
    def construct(self, column):
        self.column, self._calls = column, ["made"]
        self.__setstate__(MODELS[kind.__name__][0]().__getstate__())

    name = f"My{kind.__name__}"
    globals()[name] = type(name, (kind,), {"__init__": construct, "__module__": __name__})
    return globals()[name]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_subclass_with_its_own_constructor_is_copied_whole(name, duplicate):
    model, ask = subclass(getattr(so, name))("order"), MODELS[name][1]
    ask(model)
    twin = duplicate(model)
    assert (type(twin), twin.column, twin._calls) == (type(model), "order", ["made"])
    assert twin._calls is not model._calls
    assert list(ask(twin)) == list(ask(model))


class Cases(so.Predictor):
    def __init__(self, column="case"):
        self.column = column
        super().__init__(key=column)


def test_a_copy_clones_with_the_subclasss_parameters_and_save_says_to_pickle(tmp_path):
    assert copy.deepcopy(Cases("order")).clone().key == "order"
    with pytest.raises(TypeError, match=r"Cases.*use pickle"):
        so.save(Cases(), tmp_path / "model")
