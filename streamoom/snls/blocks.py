"""The inner loops of the least-squares update, on blocks of floats in vector registers.

Rows of the factor are short, and numba's own loops spend longer starting than working. These
need rows padded with zeros to a whole number of blocks, and exist only inside kernels.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamoom._native.arrays import aligned_zeros
from streamoom._native.jit import Floats

BLOCK = 8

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


@contextmanager
def _eliminating(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """Emit a loop over the blocks that have places after j, which eliminates in each.

    Gives where a block starts, `rest` and `upper` as they were there, and the latter's address.
    """
    rows = [
        context.make_array(k)(context, builder, v)
        for k, v in zip(signature.args[:2], values, strict=False)
    ]
    j, own = values[2], _spread(builder, values[3])
    first = builder.and_(builder.add(j, j.type(1)), j.type(-BLOCK))
    before, loop = builder.block, builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    start, addresses = builder.phi(j.type), []
    for row in rows:
        if context.enable_boundscheck:
            for index in (start, builder.add(start, start.type(BLOCK - 1))):
                cgutils.do_boundscheck(context, builder, index, row.nitems)
        addresses.append(builder.bitcast(builder.gep(row.data, [start]), _FLOATS.as_pointer()))
    value, old = (builder.load(address, align=8, typ=_FLOATS) for address in addresses)
    builder.store(builder.fsub(value, builder.fmul(own, old)), addresses[0], align=8)
    yield start, value, old, addresses[1]
    following, after = builder.add(start, j.type(BLOCK)), builder.append_basic_block()
    start.add_incoming(first, before)
    start.add_incoming(following, builder.block)
    repeat = builder.cbranch(builder.icmp_signed("<", following, rows[0].nitems), loop, after)
    # Rows are a few blocks long, so an unrolled loop would be all preamble. A loop's hints
    # must begin with themselves.
    no_unrolling = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    hints = ir.MDValue(builder.module, [], str(len(builder.module.metadata)))
    hints.operands = (hints, no_unrolling)
    repeat.set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def _eliminate(typing_context: Any, rest: Any, upper: Any, j: Any, own: Any) -> Any:
    """`eliminate(rest, upper, j, own)`: `rest -= own * upper`, where `upper` is 0 up to index j."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with _eliminating(context, builder, signature, values):
            return context.get_dummy_value()

    return types.none(rest, upper, types.int64, types.float64), build


def _rotate(
    typing_context: Any, rest: Any, upper: Any, j: Any, own: Any, kept: Any, gain: Any
) -> Any:
    """`rotate(rest, upper, j, own, kept, gain)`: `eliminate`, and update `upper` too.

    After index j, `upper` becomes `kept * upper + gain * rest`, both as they were before. The
    result says whether all of it is finite.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kept, gain = (_spread(builder, factor) for factor in values[4:])
        poison = cgutils.alloca_once_value(builder, _ZEROS)  # stays 0 while all is finite
        with _eliminating(context, builder, signature, values) as (start, value, old, address):
            later = builder.icmp_signed(
                ">", _PLACES, _spread(builder, builder.sub(values[2], start))
            )
            new = builder.fadd(builder.fmul(kept, old), builder.fmul(gain, value))
            new = builder.select(later, new, _ZEROS)
            builder.store(new, address, align=8)
            builder.store(builder.fadd(builder.load(poison), builder.fsub(new, new)), poison)
        spoilt = builder.fcmp_unordered("!=", builder.load(poison), _ZEROS)
        flags = builder.bitcast(spoilt, ir.IntType(BLOCK))
        return builder.icmp_unsigned("==", flags, flags.type(0))

    number = types.float64
    return types.boolean(rest, upper, types.int64, number, number, number), build


eliminate, rotate = intrinsic(_eliminate), intrinsic(_rotate)
