"""Checks on the matrices that users build an OOM from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamoom._core.symbols import Symbol, brief, closed_alphabet
from streamoom._native.jit import Floats
from streamoom.oom.estimate import LARGEST_ENTRY

MAX_DIM = 256
MAX_ENTRIES = 1 << 24  # in all the operators together
_SUM_TOLERANCE = 1e-6  # lets matrices through that were kept in float32
_WORST_CONDITION = 1e10


def _array(name: str, value: ArrayLike, n_axes: int, by_input: bool = False) -> Floats:
    """A finite array with that many axes, or perhaps one more for the inputs."""
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array of real numbers, not {brief(value)}") from None
    if not n_axes <= array.ndim <= n_axes + by_input or array.size == 0:
        raise ValueError(
            f"{name} must have {n_axes} axes{' (or one more, for inputs)' * by_input}, none empty, "
            f"not shape {array.shape}"
        )
    if array.size > MAX_ENTRIES:
        raise ValueError(f"{name} may have at most {MAX_ENTRIES:,} entries, not {array.size:,}")
    if not (largest := np.abs(array).max()) <= LARGEST_ENTRY:
        raise ValueError(f"{name} must hold finite numbers up to {LARGEST_ENTRY:g}, not {largest}")
    return array


def _require_unit_sums(what: str, terms: Floats) -> None:
    """Refuse terms whose sums down the first axis are not 1."""
    errors = np.abs(terms.sum(0) - 1) - 1e-12 * np.abs(terms).sum(0)
    if errors.max() > _SUM_TOLERANCE:
        raise ValueError(f"{what} must sum to 1, not {terms.sum(0).flat[errors.argmax()]:.9g}")


def operators_and_start(operators: ArrayLike, start: ArrayLike) -> tuple[Floats, Floats]:
    tau, w0 = _array("operators", operators, 3, by_input=True), _array("start", start, 1)
    dim = len(w0)
    if tau.shape[-2:] != (dim, dim):
        raise ValueError(
            f"a start of length {dim} needs {dim} x {dim} operators, not {tau.shape[-2:]}"
        )
    if dim > MAX_DIM:
        raise ValueError(f"an OOM may have at most {MAX_DIM} dimensions, not {dim:,}")
    _require_unit_sums("condition (i): start", w0)
    columns = tau.reshape(-1, tau.shape[-3] * dim, dim).swapaxes(0, 1)
    _require_unit_sums("condition (ii): each column of the summed operators", columns)
    return tau, w0


def hmm(transition: ArrayLike, emission: ArrayLike, start: ArrayLike) -> tuple[Floats, ...]:
    arrays = {
        "transition": _array("transition", transition, 2, by_input=True),
        "emission": _array("emission", emission, 2, by_input=True),
        "start": _array("start", start, 1),
    }
    moves, emits, first = arrays.values()
    dim = len(first)
    if moves.shape[-2:] != (dim, dim) or emits.shape[-2] != dim:
        raise ValueError(
            f"{dim} states need {dim} x {dim} transitions and {dim} rows of emissions, "
            f"not {moves.shape} and {emits.shape}"
        )
    if moves.ndim == emits.ndim == 3 and len(moves) != len(emits):
        raise ValueError(f"transition is for {len(moves)} inputs, and emission for {len(emits)}")
    if max(dim * emits.size, moves.size * emits.shape[-1]) > MAX_ENTRIES:
        raise ValueError(f"the operators would have more than {MAX_ENTRIES:,} entries")
    for name, array in arrays.items():
        if array.min() < 0:
            raise ValueError(f"{name} must hold probabilities, not {array.min()}")
        _require_unit_sums(f"each row of {name}" if array.ndim > 1 else name, array.T)
    return tuple(array / array.sum(-1, keepdims=True) for array in arrays.values())


def transformation(rho: ArrayLike, dim: int) -> Floats:
    matrix = _array("rho", rho, 2)
    if matrix.shape != (dim, dim):
        raise ValueError(f"rho must be {dim} x {dim}, not {matrix.shape}")
    _require_unit_sums("each column of rho", matrix)
    if not np.linalg.cond(matrix) < _WORST_CONDITION:
        raise ValueError("rho must be invertible, and is singular or nearly so")
    return matrix


def alphabet(symbols: Any, size: int | None = None, name: str = "alphabet") -> tuple[Symbol, ...]:
    """A checked alphabet, of `size` symbols if that is given. By default, the numbers below it."""
    if symbols is None:
        return tuple(range(size or 0))
    listed = tuple(closed_alphabet(symbols))
    if size is not None and len(listed) != size:
        raise ValueError(f"the operators need {size} symbols in {name}, not {len(listed):,}")
    return listed
