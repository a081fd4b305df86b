"""Sixteen float32 values that kernels treat as one: the processor's vector registers.

Lanes support `+ - * /` with each other and with numbers. LLVM maps them to whatever vector
width the machine has. They exist only inside kernels.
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
Lanes: TypeAlias = Any

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(_INT32, WIDTH)
_POSITIONS = ir.Constant(_INTEGERS, list(range(WIDTH)))
_MANTISSA_BITS = 23
_ONE_AS_BITS = 127 << _MANTISSA_BITS


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_LANES = _LanesType()


def _shuffle(builder: Any, vector: Any, positions: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


def _broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), [0] * WIDTH)


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        value
        if kind == _LANES
        else _broadcast(builder, context.cast(builder, value, kind, types.float32))
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, vectors)


def _operation(build: Callable[..., Any], result: Any = _LANES) -> Any:
    """Make `build(builder, *vectors)` a function that kernels call on lanes or numbers."""

    def stub(*operands: Any) -> Any:
        raise TypeError("lanes exist only inside kernels")

    typers = {2: lambda a: result, 3: lambda a, b: result, 4: lambda a, b, c: result}
    type_callable(stub)(lambda context: typers[build.__code__.co_argcount])
    lower_builtin(stub, types.VarArg(types.Any))(_lowering(build))
    return stub


def _lowering(build: Callable[..., Any]) -> Any:
    return lambda context, builder, *call: build(builder, *_vectors(context, builder, *call))


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda a, b: _LANES if _LANES in (a, b) else None)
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


def _position_test(comparison: str) -> Any:
    def build(builder: Any, bound: Any) -> Any:
        positions = builder.sitofp(_POSITIONS, _FLOATS)
        return builder.uitofp(builder.fcmp_ordered(comparison, positions, bound), _FLOATS)

    return _operation(build)


def _exact_total(builder: Any, vector: Any) -> Any:
    doubles = builder.fpext(vector, ir.VectorType(ir.DoubleType(), WIDTH))
    return _fold(builder, doubles, builder.fadd)


def _rough_log2(builder: Any, vector: Any) -> Any:
    bits = builder.sub(builder.bitcast(vector, _INTEGERS), _INTEGERS([_ONE_AS_BITS] * WIDTH))
    return builder.fmul(builder.sitofp(bits, _FLOATS), _FLOATS([2.0**-_MANTISSA_BITS] * WIDTH))


def _rough_exp2(builder: Any, vector: Any) -> Any:
    scaled = builder.fptosi(builder.fmul(vector, _FLOATS([2.0**_MANTISSA_BITS] * WIDTH)), _INTEGERS)
    return builder.bitcast(builder.add(scaled, _INTEGERS([_ONE_AS_BITS] * WIDTH)), _FLOATS)


splat = _operation(lambda builder, number: number)
fma = _operation(lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c))  # a * b + c
floor = _operation(lambda builder, a: _call(builder, "floor", a))
sqrt = _operation(lambda builder, a: _call(builder, "sqrt", a))
maximum = _operation(_larger)  # the second operand where either is NaN
minimum = _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
one_hot = _position_test("==")  # 1 in that lane, 0 elsewhere
first = _position_test("<")  # 1 in that many lanes, 0 in the rest
total = _operation(lambda builder, a: _fold(builder, a, builder.fadd), types.float32)
exact_total = _operation(_exact_total, types.float64)
largest = _operation(
    lambda builder, a: _fold(builder, a, lambda x, y: _larger(builder, x, y)), types.float32
)
# Exact at powers of two and straight in between: a float's bits read as an integer.
rough_log2 = _operation(_rough_log2)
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
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH)
    address = _address(context, builder, signature, values, WIDTH)
    return builder.bitcast(address, vector.as_pointer()), vector


def _load(typing_context: Any, array: Any, start: Any) -> Any:
    """`load(array, start)`: the lanes from that flat index of a float32 or integer array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _vector_address(context, builder, signature, values)
        raw = builder.load(address, align=1, typ=vector)
        if array.dtype == types.float32:
            return raw
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(raw, _FLOATS)

    return (_LANES(array, start), build) if array.layout == "C" else None


def _store(typing_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`store(array, start, lanes)`. Integers are rounded, and must fit their type."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _vector_address(context, builder, signature, values)
        raw = values[2]
        if array.dtype != types.float32:
            raw = builder.trunc(builder.fptosi(_call(builder, "rint", raw), _INTEGERS), vector)
        builder.store(raw, address, align=1)
        return context.get_dummy_value()

    return (types.none(array, start, _LANES), build) if array.layout == "C" else None


def _lane(typing_context: Any, lanes: Any, position: Any) -> Any:
    """`lane(lanes, position)`: one value."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(
            values[0], builder.and_(values[1], values[1].type(WIDTH - 1))
        )

    return types.float32(_LANES, types.intp), build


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


load, store, lane, prefetch = map(intrinsic, (_load, _store, _lane, _prefetch))


@inline
def log2(x: Lanes) -> Lanes:
    """Within 0.001 of the logarithm of positive lanes."""
    rough = rough_log2(x)
    part = rough - floor(rough)
    return fma(fma(part, -0.15922, 0.42286), part - part * part, rough)


@inline
def exp2(x: Lanes) -> Lanes:
    """Within 0.02% of the power, for lanes between -126 and 127."""
    part = x - floor(x)
    return rough_exp2(fma(fma(part, 0.07815, 0.30415), part * part - part, x))
