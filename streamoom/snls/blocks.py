"""The inner loops of the least-squares update, on blocks of floats in vector registers.

Rows of the factor are short, and numba's own loops spend longer starting than working. These
need rows padded with zeros to a whole number of blocks, and exist only inside kernels.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamoom.arrays import aligned_zeros
from streamoom.jit import Floats

BLOCK = 4

_FLOATS = ir.VectorType(ir.DoubleType(), BLOCK)
_ZEROS = _FLOATS([0.0] * BLOCK)
_PLACES = ir.VectorType(ir.IntType(64), BLOCK)(list(range(BLOCK)))
_FIRST = ir.VectorType(ir.IntType(32), BLOCK)([0] * BLOCK)


def padded_zeros(*shape: int) -> Floats:
    """Zeros whose last axis is padded to whole blocks, none of which straddles a cache line."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // BLOCK) * BLOCK), np.float64)


def _spread(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, BLOCK)(ir.Undefined)
    vector = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, _FIRST)


def _subtract(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """Eliminate. Return the blocks of `rest` and `upper` as they were, and where the latter is."""
    start, addresses = values[2], []
    for kind, value in zip(signature.args[:2], values, strict=False):
        array = context.make_array(kind)(context, builder, value)
        if context.enable_boundscheck:
            for index in (start, builder.add(start, start.type(BLOCK - 1))):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
        addresses.append(builder.bitcast(builder.gep(array.data, [start]), _FLOATS.as_pointer()))
    value, old = (builder.load(address, align=8, typ=_FLOATS) for address in addresses)
    left = builder.fsub(value, builder.fmul(_spread(builder, values[3]), old))
    builder.store(left, addresses[0], align=8)
    return value, old, addresses[1]


def _eliminate(typing_context: Any, rest: Any, upper: Any, start: Any, own: Any) -> Any:
    """`eliminate(rest, upper, start, own)`: `rest -= own * upper` on one block."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _subtract(context, builder, signature, values)
        return context.get_dummy_value()

    return types.none(rest, upper, types.int64, types.float64), build


def _rotate(
    typing_context: Any, rest: Any, upper: Any, start: Any, own: Any, j: Any, kept: Any, gain: Any
) -> Any:
    """`rotate(rest, upper, start, own, j, kept, gain)`: `eliminate`, and update `upper` too.

    After index j, `upper` becomes `kept * upper + gain * rest`, both as they were before. The
    result says whether all of it is finite.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, old, address = _subtract(context, builder, signature, values)
        kept, gain = (_spread(builder, factor) for factor in values[5:])
        done = _spread(builder, builder.sub(values[4], values[2]))
        later = builder.icmp_signed(">", _PLACES, done)
        new = builder.fadd(builder.fmul(kept, old), builder.fmul(gain, value))
        new = builder.select(later, new, _ZEROS)
        builder.store(new, address, align=8)
        spoilt = builder.fcmp_unordered("!=", builder.fsub(new, new), _ZEROS)
        flags = builder.bitcast(spoilt, ir.IntType(BLOCK))
        return builder.icmp_unsigned("==", flags, flags.type(0))

    index, number = types.int64, types.float64
    return types.boolean(rest, upper, index, number, index, number, number), build


eliminate, rotate = intrinsic(_eliminate), intrinsic(_rotate)
