"""A numba type for a run of float32 values that the CPU works on at once.

Loops written with it are vectorised by construction, keep their sums in registers, and treat the
last columns of a row exactly as the first. Its operations also take plain numbers, and give one
back when they get no lanes.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from mixmax_sb.kernels.symbols import trace

# Empty, and not None, where numba is told to compile for a generic CPU.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
NARROW = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""The values in one register."""
WIDE = 3 * NARROW
"""A formula is a long chain of steps, so it takes three registers to keep the CPU busy."""

_FLOAT, _INT, _FAST = ir.FloatType(), ir.IntType(32), ("fast",)
_REGISTER = ir.VectorType(_FLOAT, NARROW)
_MASKED_LOAD, _MASKED_STORE = (f"masked.{verb}.v{NARROW}f32.p0" for verb in ("load", "store"))
Emit = Callable[..., ir.Value]


class Lanes(types.Type):
    """The values of some registers."""

    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(f"Lanes{registers}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_REGISTER, kind.registers))


def _splat(builder: Any, value: ir.Value) -> ir.Value:
    one = builder.insert_element(ir.VectorType(value.type, NARROW)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, NARROW)(None))


def _registers(context: Any, builder: Any, value: ir.Value, kind: Any, wanted: Any) -> list[Any]:
    """Return the registers of a value as the type ``wanted``; a number has one, a scalar."""
    if isinstance(kind, Lanes):
        return cgutils.unpack_tuple(builder, value, kind.registers)
    number = context.cast(builder, value, kind, types.float32)
    return [_splat(builder, number)] * wanted.registers if isinstance(wanted, Lanes) else [number]


def _call(builder: Any, name: str, result: ir.Type, *values: ir.Value, **flags: Any) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, values, **flags)


def _arithmetic(name: str) -> Emit:
    return lambda builder, *values: getattr(builder, name)(*values, flags=_FAST)


def _comparison(sign: str) -> Emit:
    """True is 1.0, which LLVM folds away again in ``select``."""
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), a.type)


def _select(builder: Any, condition: ir.Value, chosen: ir.Value, otherwise: ir.Value) -> ir.Value:
    truth = builder.fcmp_ordered("!=", condition, condition.type(None))
    return builder.select(truth, chosen, otherwise, flags=_FAST)


def _llvm(name: str, exact: bool = False) -> Emit:
    """LLVM's function of that name. An ``exact`` one is never reordered."""

    def emit(builder: Any, *values: ir.Value) -> ir.Value:
        suffix = "f32" if (kind := values[0].type) == _FLOAT else f"v{NARROW}f32"
        return _call(builder, f"{name}.{suffix}", kind, *values, fastmath=() if exact else _FAST)

    return emit


def _root(builder: Any, x: ir.Value) -> ir.Value:
    """LLVM would turn a product of roots into the root of a product, which can overflow."""
    return _llvm("arithmetic.fence", exact=True)(builder, _llvm("sqrt")(builder, x))


def _integers(like: ir.Value) -> ir.Type:
    return _INT if like.type == _FLOAT else ir.VectorType(_INT, NARROW)


def _power_of_two(builder: Any, whole: ir.Value) -> ir.Value:
    """2 to a whole number from -126 to 127, made in the exponent's bits."""
    ints = _integers(whole)
    exponent = builder.add(builder.fptosi(whole, ints), ints(127))
    return builder.bitcast(builder.shl(exponent, ints(23)), whole.type)


def _nearest_octave(builder: Any, x: ir.Value) -> ir.Value:
    """The whole number nearest to log2(x), read from the exponent's bits."""
    ints = _integers(x)
    above_root_half = builder.sub(builder.bitcast(x, ints), ints(0x3F3504F3))
    return builder.sitofp(builder.ashr(above_root_half, ints(23)), x.type)


_OPERATORS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INSTRUCTIONS: dict[str, Emit] = {
    **{name: _arithmetic(own) for name, own in {**_OPERATORS, "neg": "fneg"}.items()},
    **{name: _comparison(sign) for name, sign in _COMPARISONS.items()},
    "where": _select,
    "maximum": _llvm("maxnum"),
    "minimum": _llvm("minnum"),
    "sqrt": _root,
    "multiply_add": _llvm("fmuladd", exact=True),
    "round": _llvm("rint"),
    "power_of_two": _power_of_two,
    "nearest_octave": _nearest_octave,
}


def define(function: Any, operands: int = 0) -> None:
    """Let a loop call a formula: its steps become instructions, register by register.

    For an operator, give its ``operands``. On plain numbers it then keeps numba's own meaning.
    """

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, kinds: Any, _keywords: Any) -> Any:
            if not all(isinstance(kind, Lanes | types.Number | types.Boolean) for kind in kinds):
                return None
            kind = next((own for own in kinds if isinstance(own, Lanes)), types.float32)
            if operands and not isinstance(kind, Lanes):
                return None
            _, results, single = trace(function, len(kinds))
            return (kind if single else types.UniTuple(kind, len(results)))(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        steps, results, single = trace(function, len(values))
        kind = signature.return_type if single else signature.return_type.dtype
        pairs = enumerate(zip(values, signature.args, strict=True))
        known = {index: _registers(context, builder, *pair, kind) for index, pair in pairs}

        def registers(operand: float) -> list[Any]:
            if isinstance(operand, int):
                return known[operand]
            if isinstance(kind, Lanes):
                return [_REGISTER([operand] * NARROW)] * kind.registers
            return [_FLOAT(operand)]

        for index, (name, own) in steps.items():
            parts = zip(*map(registers, own), strict=True)
            known[index] = [_INSTRUCTIONS[name](builder, *part) for part in parts]
        packed = [
            cgutils.pack_array(builder, own) if isinstance(kind, Lanes) else own[0]
            for own in map(registers, results)
        ]
        return packed[0] if single else cgutils.pack_array(builder, packed)

    templates.infer_global(function, types.Function(Typing))
    mixes = [mix for mix in product((Lanes, types.Number), repeat=operands) if Lanes in mix]
    for pattern in mixes or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


for _name in *_OPERATORS, *(f"i{name}" for name in _OPERATORS), *_COMPARISONS:
    define(getattr(operator, _name), 2)
define(operator.neg, 1)


def _filler(kind: Lanes) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return cgutils.pack_array(
            builder, _registers(context, builder, values[0], signature.args[0], kind)
        )

    return intrinsic(lambda _context, number: (kind(number), generate))


FILLERS = {NARROW * count: _filler(Lanes(count)) for count in range(1, WIDE // NARROW + 1)}
narrow, wide = FILLERS[NARROW], FILLERS[WIDE]
"""In a loop: lanes that all hold one number."""


class _Place:
    """Where the arguments of ``load`` and ``store`` point."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = signature.args[0]
        array = context.make_array(kind)(context, builder, values[0])
        row, column = (
            context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2)
        )
        self.lanes = cgutils.unpack_tuple(builder, values[3])
        self.width = builder.extract_value(array.shape, kind.ndim - 1)
        self.row = (
            builder.gep(array.data, [builder.mul(row, self.width)]) if kind.ndim > 1 else array.data
        )
        first = builder.bitcast(builder.gep(self.row, [column]), _REGISTER.as_pointer())
        self.pointers = [builder.gep(first, [_INT(i)]) for i in range(len(self.lanes))]
        self.left = builder.sub(self.width, column)
        self.fits = builder.icmp_signed(">=", self.left, self.left.type(NARROW * len(self.lanes)))


def _mask(builder: Any, left: ir.Value, register: int) -> ir.Value:
    """Return which lanes of that register lie within a row that has so many values left."""
    left = _splat(builder, builder.trunc(left, _INT))
    places = list(range(NARROW * register, NARROW * (register + 1)))
    return builder.icmp_signed("<", left.type(places), left)


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.layout) == (types.float32, "C")


@intrinsic
def load(_context: Any, array: Any, row: Any, column: Any, beyond: Any) -> Any:
    """In a loop: as many values as ``beyond`` has lanes, and its own lanes past the row's end.

    A vector serves as every row, a single column as every column, and a number as both.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        if isinstance(array, types.Number):
            return cgutils.pack_array(
                builder, _registers(context, builder, values[0], array, beyond)
            )
        place = _Place(context, builder, signature, values)
        out = cgutils.alloca_once(builder, values[3].type)
        with builder.if_else(place.fits) as (whole, part):
            with whole:
                loaded = [builder.load(pointer, align=4) for pointer in place.pointers]
                builder.store(cgutils.pack_array(builder, loaded), out)
            with part:
                single = builder.icmp_signed("==", place.width, place.width.type(1))
                first, loaded = _splat(builder, builder.load(place.row)), []
                for i, (at, own) in enumerate(zip(place.pointers, place.lanes, strict=True)):
                    mask = _mask(builder, place.left, i)
                    tail = _call(builder, _MASKED_LOAD, _REGISTER, at, _INT(4), mask, own)
                    loaded.append(builder.select(single, first, tail))
                builder.store(cgutils.pack_array(builder, loaded), out)
        return builder.load(out)

    known = _is_floats(array) or isinstance(array, types.Number)
    return (beyond(array, row, column, beyond), generate) if known else None


def _store_end(builder: Any, place: _Place) -> None:
    """A masked store takes some twenty cycles on AMD's AVX2 cores, so a row gets at most one."""
    at, last, left = place.pointers[0], place.lanes[0], place.left
    for i in range(1, len(place.lanes)):
        reached = builder.icmp_signed(">=", place.left, left.type(NARROW * i))
        with builder.if_then(reached):
            builder.store(place.lanes[i - 1], place.pointers[i - 1], align=4)
        at = builder.select(reached, place.pointers[i], at)
        last = builder.select(reached, place.lanes[i], last)
        left = builder.select(reached, builder.sub(left, left.type(NARROW)), left)
    with builder.if_then(builder.icmp_signed("==", left, left.type(1))):  # as a spectrum ends
        first = builder.extract_element(last, _INT(0))
        builder.store(first, builder.bitcast(at, _FLOAT.as_pointer()))
    with builder.if_then(builder.icmp_signed(">", left, left.type(1))):
        _call(builder, _MASKED_STORE, ir.VoidType(), last, at, _INT(4), _mask(builder, left, 0))


@intrinsic
def store(_context: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """In a loop: write lanes, as far as the row's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _Place(context, builder, signature, values)
        with builder.if_else(place.fits) as (whole, part):
            with whole:
                for at, own in zip(place.pointers, place.lanes, strict=True):
                    builder.store(own, at, align=4)
            with part:
                _store_end(builder, place)

    return (types.void(array, row, column, lanes), generate) if _is_floats(array) else None


def _pointers(context: Any, builder: Any, signature: Any, values: Any, count: int) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    place = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.bitcast(builder.gep(data, [place]), _REGISTER.as_pointer())
    return [builder.gep(first, [_INT(i)]) for i in range(count)]


@intrinsic
def read(_context: Any, array: Any, place: Any, like: Any) -> Any:
    """In a loop: as many values as ``like`` has, from a flat index on. They must all exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        pointers = _pointers(context, builder, signature, values, like.registers)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in pointers])

    return (like(array, place, like), generate) if _is_floats(array) else None


@intrinsic
def write(_context: Any, array: Any, place: Any, lanes: Any) -> Any:
    """In a loop: the counterpart of ``read``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _pointers(context, builder, signature, values, lanes.registers)
        for at, own in zip(pointers, cgutils.unpack_tuple(builder, values[2]), strict=True):
            builder.store(own, at, align=4)

    return (types.void(array, place, lanes), generate) if _is_floats(array) else None


@intrinsic
def prefetch(_context: Any, array: Any, place: Any) -> Any:
    """In a loop: have the value at a flat index brought into the cache. It need not exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        [at] = _pointers(context, builder, signature, values, 1)
        _call(builder, "prefetch.p0", ir.VoidType(), at, _INT(0), _INT(3), _INT(1))

    return (types.void(array, place), generate) if _is_floats(array) else None


@intrinsic
def transpose(_context: Any, array: Any, place: Any, step: Any, out: Any, at: Any, by: Any) -> Any:
    """In a loop: transpose a square of ``NARROW`` rows, each ``step`` after the one before.

    It goes into ``out`` from ``at`` on, with rows ``by`` apart. Both squares must exist.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows(first: int) -> list[Any]:
            data = context.make_array(signature.args[first])(context, builder, values[first]).data
            start, apart = values[first + 1 : first + 3]
            places = (builder.add(start, builder.mul(apart, apart.type(i))) for i in range(NARROW))
            return [builder.bitcast(builder.gep(data, [i]), _REGISTER.as_pointer()) for i in places]

        square = [builder.load(row, align=4) for row in rows(0)]
        for size in (1 << bit for bit in range(NARROW.bit_length() - 1)):
            # Swap the two off-diagonal parts of every block of twice this size.
            low = [i + (NARROW - size) * bool(i & size) for i in range(NARROW)]
            picks = [ir.VectorType(_INT, NARROW)([i + n for i in low]) for n in (0, size)]
            square = [
                builder.shuffle_vector(square[i & ~size], square[i | size], picks[bool(i & size)])
                for i in range(NARROW)
            ]
        for register, row in zip(square, rows(3), strict=True):
            builder.store(register, row, align=4)

    return types.void(array, types.intp, types.intp, out, types.intp, types.intp), generate


@intrinsic
def total(_context: Any, lanes: Any) -> Any:
    """In a loop: the sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> ir.Value:
        register = reduce(builder.fadd, cgutils.unpack_tuple(builder, values[0]))
        name = f"vector.reduce.fadd.v{NARROW}f32"
        return _call(builder, name, _FLOAT, _FLOAT(0), register, fastmath=_FAST)

    return types.float32(lanes), generate


@intrinsic
def greatest(_context: Any, lanes: Any) -> Any:
    """In a loop: the greatest of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> ir.Value:
        greater = partial(_INSTRUCTIONS["maximum"], builder)
        register = reduce(greater, cgutils.unpack_tuple(builder, values[0]))
        return _call(builder, f"vector.reduce.fmax.v{NARROW}f32", _FLOAT, register, fastmath=_FAST)

    return types.float32(lanes), generate
