"""What every river model of this package shares: a lock, fixed parameters, and copies."""

import copy
import threading
from typing import Any, Self

from river import base

from streamoom._core.parameters import number
from streamoom._storage.state import Persistent, State

Features = dict[Any, Any]

_MAX_MEMORY_MB = 2**20


class Estimator(Persistent, base.Estimator):
    """A model that runs on the parameters it was made with. Assigning to one changes its clones."""

    def _keep(self, **parameters: Any) -> None:
        self._parameters = parameters
        self._lock = threading.RLock()

    def _start_from(self, state: State) -> None:
        type(self).__init__(self, **state["parameters"])

    def clone(self, new_params: Features | None = None, include_attributes: bool = False) -> Self:
        """A fresh model with the same parameters; with `include_attributes`, a full copy."""
        if not include_attributes:
            return super().clone(new_params)
        twin = copy.deepcopy(self)
        twin.mutate(new_params or {})  # which refuses any, and names it
        return twin


def max_bytes(max_memory_mb: Any) -> int:
    return int(number("max_memory_mb", max_memory_mb, 1, _MAX_MEMORY_MB) * 2**20)
