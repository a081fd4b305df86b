"""Vectors of 64 bytes that kernels treat as one value: the processor's vector registers.

Lanes are sixteen float32 values, or eight float64 where they come from a float64 array or from
`splat64`. They support `+ - * /` with lanes of their own kind and with numbers. LLVM maps them to
whatever vector width the machine has. They exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streamoom._native.jit import inline

WIDTH = 16
WIDTH64 = 8
Lanes: TypeAlias = Any

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(_INT32, WIDTH)
_MANTISSA_BITS = 23
_ONE_AS_BITS = 127 << _MANTISSA_BITS
_RSQRT_BITS = 0x5F370000  # a little under 3/2 of those, which centres the error


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, vector: Any) -> None:
        self.dtype, self.vector = dtype, vector
        super().__init__(name=f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


_LANES = _LanesType(types.float32, _FLOATS)
_LANES64 = _LanesType(types.float64, ir.VectorType(ir.DoubleType(), WIDTH64))


def _common(*kinds: Any) -> Any:
    """The kind of lanes that operands are, or become. None if they are of both kinds."""
    if _LANES64 not in kinds:
        return _LANES
    return None if _LANES in kinds else _LANES64


def _held_by(array: Any) -> Any:
    return _LANES64 if array.dtype == types.float64 else _LANES


def _shuffle(builder: Any, vector: Any, positions: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


def _broadcast(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), [0] * width)


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    lanes = _common(signature.return_type, *signature.args)
    return [
        value
        if kind == lanes
        else _broadcast(
            builder, context.cast(builder, value, kind, lanes.dtype), lanes.vector.count
        )
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    vector = vectors[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _operation(build: Callable[..., Any], result: Callable[..., Any] = _common) -> Any:
    """Make `build(builder, *vectors)` a function that kernels call on lanes or numbers.

    `result` gives its type from those of the operands.
    """

    def stub(*operands: Any) -> Any:
        raise TypeError("lanes exist only inside kernels")

    # numba reads each typer's signature, which must name every operand.
    typers = {
        2: lambda a: result(a),
        3: lambda a, b: result(a, b),
        4: lambda a, b, c: result(a, b, c),
    }
    type_callable(stub)(lambda context: typers[build.__code__.co_argcount])
    lower_builtin(stub, types.VarArg(types.Any))(_lowering(build))
    return stub


def _lowering(build: Callable[..., Any]) -> Any:
    return lambda context, builder, *call: build(builder, *_vectors(context, builder, *call))


def _element(lanes: Any) -> Any:
    return _common(lanes).dtype


def _define_operator(function: Any, instruction: str) -> None:
    def result(a: Any, b: Any) -> Any:
        return _common(a, b) if _LanesType in (type(a), type(b)) else None

    type_callable(function)(lambda context: result)
    lowering = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *pair)(lowering)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine halves in a fixed order, so that every kernel rounds alike."""
    while (half := vector.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = combine(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
    return builder.extract_element(vector, _INT32(0))


def _compare_positions(builder: Any, comparison: str, bound: Any) -> Any:
    positions = bound.type([float(position) for position in range(bound.type.count)])
    return builder.fcmp_ordered(comparison, positions, bound)


def _position_test(comparison: str) -> Any:
    return _operation(
        lambda builder, bound: builder.uitofp(
            _compare_positions(builder, comparison, bound), bound.type
        )
    )


def _zero_first(builder: Any, vector: Any, count: Any) -> Any:
    return builder.select(_compare_positions(builder, "<", count), vector.type(None), vector)


def _exact_total(builder: Any, vector: Any) -> Any:
    doubles = builder.fpext(vector, ir.VectorType(ir.DoubleType(), vector.type.count))
    return _fold(builder, doubles, builder.fadd)


def _rough_exp2(builder: Any, vector: Any) -> Any:
    scaled = builder.fptosi(builder.fmul(vector, _FLOATS([2.0**_MANTISSA_BITS] * WIDTH)), _INTEGERS)
    return builder.bitcast(builder.add(scaled, _INTEGERS([_ONE_AS_BITS] * WIDTH)), _FLOATS)


def _rough_log2_ratio(builder: Any, above: Any, below: Any) -> Any:
    bits = builder.sub(builder.bitcast(above, _INTEGERS), builder.bitcast(below, _INTEGERS))
    return builder.fmul(builder.sitofp(bits, _FLOATS), _FLOATS([2.0**-_MANTISSA_BITS] * WIDTH))


def _rough_rsqrt(builder: Any, vector: Any) -> Any:
    half = builder.lshr(builder.bitcast(vector, _INTEGERS), _INTEGERS([1] * WIDTH))
    return builder.bitcast(builder.sub(_INTEGERS([_RSQRT_BITS] * WIDTH), half), _FLOATS)


splat = _operation(lambda builder, number: number)
splat64 = _operation(lambda builder, number: number, lambda kind: _LANES64)
fma = _operation(lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c))  # a * b + c
floor = _operation(lambda builder, a: _call(builder, "floor", a))
absolute = _operation(lambda builder, a: _call(builder, "fabs", a))
sqrt = _operation(lambda builder, a: _call(builder, "sqrt", a))
maximum = _operation(_larger)  # the second operand where either is NaN
minimum = _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
one_hot = _position_test("==")  # 1 in that lane, 0 elsewhere
first = _position_test("<")  # 1 in that many lanes, 0 in the rest
zero_first = _operation(_zero_first)  # `zero_first(lanes, count)`, whatever those lanes held
total = _operation(lambda builder, a: _fold(builder, a, builder.fadd), _element)
exact_total = _operation(_exact_total, lambda kind: types.float64)
largest = _operation(
    lambda builder, a: _fold(builder, a, lambda x, y: _larger(builder, x, y)), _element
)
# For float32 only. Exact at powers of two and straight in between: a float's bits as an integer.
rough_log2_ratio = _operation(_rough_log2_ratio)  # within 0.09 of log2(a / b); 0 for 0 / 0
rough_rsqrt = _operation(_rough_rsqrt)  # within 4% of 1 / sqrt
rough_exp2 = _operation(_rough_exp2)


def _address(context: Any, builder: Any, signature: Any, values: Any, span: int) -> Any:
    """Where `span` elements of a contiguous array begin, counted through all its dimensions."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(span - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [start])


def _vector_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    vector = ir.VectorType(context.get_data_type(array.dtype), _held_by(array).vector.count)
    address = _address(context, builder, signature, values, vector.count)
    return builder.bitcast(address, vector.as_pointer()), vector


def _load(typing_context: Any, array: Any, start: Any) -> Any:
    """`load(array, start)`: the lanes from that flat index of an array. Integers give float32."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _vector_address(context, builder, signature, values)
        raw = builder.load(address, align=1, typ=vector)
        if isinstance(array.dtype, types.Float):
            return raw
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(raw, _FLOATS)

    return (_held_by(array)(array, start), build) if array.layout == "C" else None


def _rounded(builder: Any, floats: Any, vector: Any) -> Any:
    return builder.trunc(builder.fptosi(_call(builder, "rint", floats), _INTEGERS), vector)


def _store(typing_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`store(array, start, lanes)`. Integers are rounded, and must fit their type."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _vector_address(context, builder, signature, values)
        raw = values[2]
        if not isinstance(array.dtype, types.Float):
            raw = _rounded(builder, raw, vector)
        builder.store(raw, address, align=1)
        return context.get_dummy_value()

    return (types.none(array, start, _held_by(array)), build) if array.layout == "C" else None


def _add_saturating(typing_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`add_saturating(array, start, lanes)`, to signed integers. Sums stop at their limits."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _vector_address(context, builder, signature, values)
        terms = builder.load(address, align=1, typ=vector), _rounded(builder, values[2], vector)
        builder.store(_call(builder, "sadd.sat", *terms), address, align=1)
        return context.get_dummy_value()

    return (types.none(array, start, _LANES), build) if array.layout == "C" else None


def _bits_as_lanes(typing_context: Any, bits: Any) -> Any:
    """`bits_as_lanes(bits)`: 1 in the lane of each bit that is set, and 0 in the others."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.trunc(values[0], ir.IntType(WIDTH))
        return builder.uitofp(builder.bitcast(flags, ir.VectorType(ir.IntType(1), WIDTH)), _FLOATS)

    return _LANES(types.int64), build


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)`: start to bring that element into the cache."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, 1)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, data = _INT32(0), _INT32(3), _INT32(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, keep_close, data])
        return context.get_dummy_value()

    return types.none(array, index), build


load, store, add_saturating = map(intrinsic, (_load, _store, _add_saturating))
bits_as_lanes, prefetch = map(intrinsic, (_bits_as_lanes, _prefetch))


@inline
def log2(x: Lanes) -> Lanes:
    """Within 0.001 of the logarithm of positive float32 lanes."""
    rough = rough_log2_ratio(x, 1)
    part = rough - floor(rough)
    return fma(fma(part, -0.15922, 0.42286), part - part * part, rough)


@inline
def exp2(x: Lanes) -> Lanes:
    """Within 0.02% of the power, for float32 lanes between -126 and 127."""
    part = x - floor(x)
    return rough_exp2(fma(fma(part, 0.07815, 0.30415), part * part - part, x))
