"""Vector registers as Python objects, whose arithmetic writes LLVM IR. numba has no vector type of its own."""

import platform
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen

FEATURES = numba.config.CPU_FEATURES if numba.config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4  # floats in a vector register
REGISTERS = 32 if LANES == 16 or platform.machine().lower() in ("arm64", "aarch64") else 16
FLOAT, DOUBLE, INT32, INT64 = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)


def pointer(builder: Any, pointee: Any, address: Any, *offsets: Any) -> Any:
    for offset in offsets:
        address = builder.add(address, address.type(offset) if isinstance(offset, int) else offset)
    return builder.inttoptr(address, pointee.as_pointer())


def indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(INT32, len(values)), values)


def broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, indices([0] * LANES))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(vector: Any) -> str:
    return f"v{LANES}f{32 if vector.element == FLOAT else 64}"


def load(builder: Any, vector: Any, address: Any, mask: Any = None, others: float = 0.0) -> Any:
    """With a mask, the other lanes are not read."""
    place = pointer(builder, vector, address)
    if mask is None:
        return builder.load(place, align=4)
    filler = vector([others] * LANES)
    return call(builder, f"llvm.masked.load.{_suffix(vector)}.p0", vector, place, INT32(4), mask, filler)


def store(builder: Any, value: Any, address: Any, mask: Any = None) -> None:
    place = pointer(builder, value.type, address)
    if mask is None:
        builder.store(value, place, align=4)
    else:
        call(builder, f"llvm.masked.store.{_suffix(value.type)}.p0", ir.VoidType(), value, place, INT32(4), mask)


def first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", indices(list(range(LANES))), broadcast(builder, builder.trunc(count, INT32)))


def _binary(of_floats: str, of_integers: str = "", *, is_reflected: bool = False) -> Callable[["Lanes", Any], "Lanes"]:
    def operate(self: "Lanes", other: Any) -> "Lanes":
        name = of_integers if isinstance(self.value.type.element, ir.IntType) else of_floats
        operands = self.value, self.like(other).value
        return Lanes(self.builder, getattr(self.builder, name)(*(operands[::-1] if is_reflected else operands)))

    return operate


def _comparison(sign: str) -> Callable[["Lanes", Any], "Lanes"]:
    def compare(self: "Lanes", other: Any) -> "Lanes":
        test = self.builder.fcmp_unordered if sign == "!=" else self.builder.fcmp_ordered  # as with NaN in Python
        return Lanes(self.builder, test(sign, self.value, self.like(other).value))

    return compare


class Lanes:
    """Floats, integers or truth values. A Python number beside it stands for one in each lane."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__ = __radd__ = _binary("fadd", "add")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", is_reflected=True)
    __mul__ = __rmul__ = _binary("fmul")
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", is_reflected=True)
    __and__, __or__ = _binary("", "and_"), _binary("", "or_")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr")
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")
    equals, differs_from = _comparison("=="), _comparison("!=")

    def like(self, other: Any) -> "Lanes":
        return other if isinstance(other, Lanes) else Lanes(self.builder, self.value.type([other] * LANES))

    def is_nan(self) -> "Lanes":
        return self.differs_from(self)

    def through(self, function: str, *others: Any) -> "Lanes":
        """One of LLVM's own functions, such as sqrt."""
        name, kind = f"llvm.{function}.{_suffix(self.value.type)}", self.value.type
        return Lanes(self.builder, call(self.builder, name, kind, self.value, *(self.like(x).value for x in others)))

    def cast(self, how: str, element: Any) -> "Lanes":
        return Lanes(self.builder, getattr(self.builder, how)(self.value, ir.VectorType(element, LANES)))

    def shuffled(self, other: "Lanes", order: list[int]) -> "Lanes":
        """The other's lanes are numbered from LANES."""
        return Lanes(self.builder, self.builder.shuffle_vector(self.value, other.value, indices(order)))


def where(condition: Lanes, chosen: Any, otherwise: Any) -> Lanes:
    model = chosen if isinstance(chosen, Lanes) else otherwise
    selected = condition.builder.select(condition.value, model.like(chosen).value, model.like(otherwise).value)
    return Lanes(condition.builder, selected)
