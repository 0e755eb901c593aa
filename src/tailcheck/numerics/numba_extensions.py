"""The LLVM code of the intrinsics. It depends on Numba's internals: review it when the version bound moves.

`jit.py` and `simd.py` give them their types and documentation. Numba's typing and code generation objects have no type
annotations, hence `Any`.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

# Untyped views, so that the calls below need no `type: ignore` each.
_cgutils: Any = cgutils
_extending: Any = extending
_types: Any = types
_intrinsic: Callable[[Callable[..., Any]], Any] = _extending.intrinsic

HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))


def _emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Emit a * b + c, fused where the processor supports it."""
    return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))


def create_bitcast(source_name: str, target_name: str) -> Any:
    """An intrinsic that reinterprets the bits of one scalar type, given by name, as another."""
    source, target = getattr(types, source_name), getattr(types, target_name)

    def bitcast(_context: Any, _value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return _intrinsic(bitcast)


def create_loop_hint(options: Mapping[str, int]) -> Any:
    """An intrinsic that attaches LLVM's loop pragmas, which Numba does not expose, to the next branch instruction."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        def branch_with_hint(target: Any) -> Any:
            del builder.branch
            branch, module = builder.branch(target), builder.module
            hints = [module.add_metadata([f"llvm.loop.{name}", ir.IntType(32)(n)]) for name, n in options.items()]
            loop = module.add_metadata([*hints, str(len(module.metadata))])
            loop.operands = loop, *hints  # a loop's metadata node must reference itself first
            branch.set_metadata("llvm.loop", loop)
            return branch

        builder.branch = branch_with_hint

    def hint_loop(_context: Any) -> Any:
        return _types.void(), generate

    return _intrinsic(hint_loop)


def _emit_data(context: Any, builder: Any, source_type: Any, source: Any) -> Any:
    """The address of the first element of an array or a pointer."""
    is_pointer = isinstance(source_type, types.CPointer)
    return source if is_pointer else context.make_array(source_type)(context, builder, source).data


@_intrinsic
def emit_pointer(_context: Any, source: Any, _offset: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.gep(_emit_data(context, builder, source, arguments[0]), [arguments[1]])

    return _types.CPointer(source.dtype)(source, types.int64), generate


@_intrinsic
def emit_row_pointer(_context: Any, tile: Any, _row: Any, _column: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, (row, column) = context.make_array(tile)(context, builder, arguments[0]), arguments[1:]
        row_count, width = _cgutils.unpack_tuple(builder, array.shape)
        row = builder.select(builder.icmp_signed("==", row_count, row.type(1)), row.type(0), row)
        return builder.gep(array.data, [builder.add(builder.mul(row, width), column)], inbounds=True)

    if tile.ndim != 2 or tile.layout != "C":
        return None
    return _types.CPointer(tile.dtype)(tile, types.int64, types.int64), generate


@_intrinsic
def emit_prefetch(_context: Any, pointer: Any, _index: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        integer, address = ir.IntType(32), builder.bitcast(builder.gep(arguments[0], arguments[1:]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, integer, integer, integer])
        function = _cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, integer(0), integer(2), integer(1)])  # read, into the L2 cache, data

    return _types.void(pointer, types.int64), generate


@_extending.intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def emit_stack_allocation(_context: Any, size: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        pointer = _cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size.literal_value)
        pointer.align = 64
        return pointer

    return (_types.CPointer(dtype.dtype)(size, dtype), generate) if isinstance(size, types.IntegerLiteral) else None


def create_polynomial(coefficients: Sequence[float]) -> Any:
    """An intrinsic that evaluates the polynomial with `coefficients`, constant term first, in its argument's type."""

    def evaluate(_context: Any, precision: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            def emit_horner(terms: Sequence[float], x: Any) -> Any:
                value = context.get_constant(precision, terms[-1])
                for term in terms[-2::-1]:
                    value = _emit_multiply_add(builder, value, x, context.get_constant(precision, term))
                return value

            # Even and odd terms form two dependency chains of half the latency.
            x = arguments[0]
            square = builder.fmul(x, x)
            odd, even = emit_horner(coefficients[1::2], square), emit_horner(coefficients[::2], square)
            return _emit_multiply_add(builder, odd, x, even)

        return precision(precision), generate

    return _intrinsic(evaluate)


class _VectorType(_types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, byte_count: int) -> None:
        self.dtype, self.count = dtype, 8 * byte_count // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {byte_count})")


@_extending.register_model(_VectorType)
class _VectorModel(_extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def _emit_shuffle(builder: Any, vector: Any, lane_indices: Iterable[int]) -> Any:
    mask = list(lane_indices)
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(mask))(mask))


def _emit_broadcast(builder: Any, value: Any, lane_count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, ir.IntType(32)(0))
    return _emit_shuffle(builder, single, [0] * lane_count)


def _emit_halves(builder: Any, vector: Any) -> tuple[Any, Any]:
    half = vector.type.count // 2
    return _emit_shuffle(builder, vector, range(half)), _emit_shuffle(builder, vector, range(half, 2 * half))


def _emit_estrin_step(builder: Any, vector: Any, power: Any) -> Any:
    low, high = _emit_halves(builder, vector)
    return _emit_multiply_add(builder, high, _emit_broadcast(builder, power, low.type.count), low)


def _emit_address(context: Any, builder: Any, array_type: Any, vector: _VectorType, array: Any, index: Any) -> Any:
    element = builder.gep(_emit_data(context, builder, array_type, array), [index])
    return builder.bitcast(element, ir.VectorType(context.get_value_type(array_type.dtype), vector.count).as_pointer())


def create_vector_load(byte_count: int) -> Any:
    def load(_context: Any, array: Any, _index: Any) -> Any:
        is_integer = array.dtype == types.int16
        vector = _VectorType(types.float32 if is_integer else array.dtype, byte_count)

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            values = builder.load(_emit_address(context, builder, array, vector, *arguments), align=2)
            return builder.sitofp(values, context.get_value_type(vector)) if is_integer else values

        return vector(array, types.int64), generate

    return _intrinsic(load)


def create_vector_splat(byte_count: int) -> Any:
    def splat(_context: Any, value: Any) -> Any:
        vector = _VectorType(value, byte_count)
        return vector(value), lambda _c, builder, _s, arguments: _emit_broadcast(builder, arguments[0], vector.count)

    return _intrinsic(splat)


def create_shuffle(*lanes: int) -> Any:
    """An intrinsic that takes these lanes from the concatenation of two vectors."""

    def shuffle(_context: Any, first: Any, _second: Any) -> Any:
        mask = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
        return first(first, first), lambda _c, builder, _s, arguments: builder.shuffle_vector(*arguments, mask)

    return _intrinsic(shuffle)


def create_lane_count(byte_count: int) -> Any:
    def count_lanes(_context: Any, array: Any) -> Any:
        count = _VectorType(array.dtype, byte_count).count
        return _types.int64(array), lambda _context, _builder, _signature, _arguments: ir.IntType(64)(count)

    return _intrinsic(count_lanes)


@_intrinsic
def emit_vector_store(_context: Any, array: Any, _index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        values, address = arguments[2], _emit_address(context, builder, array, vector, *arguments[:2])
        if array.dtype != vector.dtype:
            convert = builder.fptosi if isinstance(array.dtype, types.Integer) else builder.fptrunc
            values = convert(values, ir.VectorType(context.get_value_type(array.dtype), vector.count))
        builder.store(values, address, align=4)

    return _types.void(array, types.int64, vector), generate


@_intrinsic
def emit_lane_sum(_context: Any, vector_type: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while vector.type.count > 1:
            vector = builder.fadd(*_emit_halves(builder, vector))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return vector_type.dtype(vector_type), generate


@_intrinsic
def emit_estrin_polynomial(_context: Any, vector_type: Any, _x: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector, powers = arguments[0], [arguments[1]]
        while 2 ** len(powers) < vector_type.count:
            powers.append(builder.fmul(powers[-1], powers[-1]))
        for power in reversed(powers):
            vector = _emit_estrin_step(builder, vector, power)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return vector_type.dtype(vector_type, vector_type.dtype), generate


@_intrinsic
def emit_estrin_step(_context: Any, vector_type: Any, _power: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _emit_estrin_step(builder, *arguments)

    half_type = _VectorType(vector_type.dtype, vector_type.count * vector_type.dtype.bitwidth // 16)
    return half_type(vector_type, vector_type.dtype), generate


@_intrinsic
def emit_four_cubics(_context: Any, vector_type: Any, _b: Any, _c: Any, _d: Any, _x: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def shuffle(first: Any, second: Any, *lanes: int) -> Any:
            return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), 4)(list(lanes)))

        a, b, c, d, x = arguments
        halves = [
            _emit_multiply_add(builder, shuffle(*pair, 1, 5, 3, 7), argument, shuffle(*pair, 0, 4, 2, 6))
            for pair, argument in (((a, b), shuffle(x, x, 0, 1, 0, 1)), ((c, d), shuffle(x, x, 2, 3, 2, 3)))
        ]
        square = builder.fmul(x, x)
        return _emit_multiply_add(builder, shuffle(*halves, 2, 3, 6, 7), square, shuffle(*halves, 0, 1, 4, 5))

    return vector_type(*[vector_type] * 5), generate


@_intrinsic
def emit_select_less(_context: Any, a: Any, _b: Any, _then: Any, _otherwise: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@_intrinsic
def emit_less_mask(_context: Any, a: Any, _b: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(a.count)), ir.IntType(64))

    return _types.int64(a, a), generate


@_intrinsic
def emit_trailing_zero_count(_context: Any, _bits: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return _types.int64(types.int64), generate


@_intrinsic
def emit_pair_addition(_context: Any, array: Any, _index: Any, _first: Any, _second: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)(None)
        for lane, value in enumerate(arguments[2:]):
            pair = builder.insert_element(pair, value, ir.IntType(32)(lane))
        pairs = builder.bitcast(_emit_data(context, builder, array, arguments[0]), pair.type.as_pointer())
        address = builder.gep(pairs, [arguments[1]])
        builder.store(builder.fadd(builder.load(address, align=8), pair), address, align=8)

    return _types.void(array, types.int64, types.float64, types.float64), generate


def _register_vector_operator(python_operator: Callable[..., object], instruction: str) -> None:
    @_extending.type_callable(python_operator)  # type: ignore[untyped-decorator]
    def infer_type(_context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _VectorType) and a == b else None

    @_extending.lower_builtin(python_operator, _VectorType, _VectorType)  # type: ignore[untyped-decorator]
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_register_vector_operator(operator.add, "fadd")
_register_vector_operator(operator.sub, "fsub")
_register_vector_operator(operator.mul, "fmul")
_register_vector_operator(operator.truediv, "fdiv")
