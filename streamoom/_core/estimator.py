"""What every river model of this package shares: a lock, fixed parameters, and copies."""

import copy
import sys
import threading
from types import FrameType
from typing import Any, Self

from river import base

from streamoom._core.parameters import number
from streamoom._storage.state import Persistent, State, library_class

Features = dict[Any, Any]

_MAX_MEMORY_MB = 2**20


class Estimator(Persistent, base.Estimator):
    """A model that runs on the parameters it was made with. Assigning to one changes its clones."""

    def _keep(self, **parameters: Any) -> None:
        """Record the constructor's checked parameters, for saving."""
        self._parameters = parameters
        self._lock = threading.RLock()
        self._in_union = False

    def _start_from(self, state: State) -> None:
        """Construct the model anew. A subclass's constructor may take other parameters."""
        library_class(self).__init__(self, **state["parameters"])

    def clone(self, new_params: Features | None = None, include_attributes: bool = False) -> Self:
        """A fresh model with the same parameters; with `include_attributes`, a full copy."""
        if not include_attributes:
            return super().clone(new_params)
        # river's unions copy their members, so the user's own object would stay empty, and
        # saving it would lose what was learnt. The first union gets it, as a pipeline does.
        if not self._in_union and _is_union_adding_a_member(sys._getframe(1)):
            self._in_union = True
            return self
        twin = copy.deepcopy(self)
        twin.mutate(new_params or {})  # which refuses any, and names it
        return twin


def _is_union_adding_a_member(caller: FrameType | None) -> bool:
    """Whether river's `TransformerUnion` made a call, itself or through a pipeline."""
    while caller and caller.f_globals.get("__name__", "").startswith("river."):
        if caller.f_code.co_qualname == "TransformerUnion._add_step":
            return True
        caller = caller.f_back
    return False


def max_bytes(max_memory_mb: Any) -> int:
    """The parameter `max_memory_mb`, checked, in bytes."""
    return int(number("max_memory_mb", max_memory_mb, 1, _MAX_MEMORY_MB) * 2**20)
