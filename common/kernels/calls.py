"""Calls from a kernel to code that it knows only by its address, so that it is compiled once for all callees."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlathlon.common.jit import precompile, strict_kernel

GENERATOR, VECTOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType"), types.float64[::1]
OUTCOME = types.Tuple((types.float64, types.boolean, types.boolean))  # the reward, terminated and truncated
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_WORD = ir.IntType(64)
_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_of(function: Any, arguments: tuple[Any, ...]) -> int:
    """Of what numba has compiled for arguments of these types."""
    compiled = function.overloads[arguments]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def bits_of(source: np.random.BitGenerator) -> int:
    """The address of its `bitgen_t`, from NumPy's C interface. Drawing from there advances the generator itself."""
    return int(_in_capsule(source.capsule, b"BitGenerator"))


@_intrinsic
def call_python(typing: Any, identity: Any) -> Any:
    """Call the object that has this `id`, and say whether it returned True. Its exceptions pass through the kernel."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [])
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
            context.call_conv.return_exc(builder)
        is_true = builder.icmp_unsigned("==", result, python.get_c_object("_Py_TrueStruct"))
        python.decref(result)
        return is_true

    return types.boolean(types.int64), generate


@_intrinsic
def call_c(typing: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """A C function of three pointers or sizes that returns nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * 3)
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 4), generate


def _call_numba(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    convention, result_type = context.call_conv, signature.return_type
    callee = builder.inttoptr(address, convention.get_function_type(result_type, signature.args).as_pointer())
    status, result = convention.call_function(builder, callee, result_type, signature.args, arguments)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result


@_intrinsic
def call_kernel(typing: Any, address: Any, integers: Any) -> Any:
    """One that takes this tuple's integers, and returns another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        theirs = types.int64(*[types.int64] * len(integers))
        return _call_numba(context, builder, arguments[0], theirs, cgutils.unpack_tuple(builder, arguments[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(integers))), generate


def _generator_at(context: Any, builder: Any, address: Any) -> Any:
    """numba's view of a generator. A `bitgen_t` begins with the four pointers that are named here."""
    generator = context.make_helper(builder, GENERATOR)
    bits = context.make_helper(builder, types.NumPyRandomBitGeneratorType("bit_generator"))
    words = builder.inttoptr(address, _WORD.as_pointer())
    for index, name in enumerate(("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")):
        setattr(bits, name, builder.load(builder.gep(words, [_WORD(index)])))
    bits.state_address, bits.bit_generator = bits.state, address
    generator.bit_generator = bits._getvalue()
    return generator._getvalue()


@_intrinsic
def call_simulator(typing: Any, address: Any, state: Any, action: Any, bits: Any, observation: Any) -> Any:
    """See `Simulator`. numba passes a record as its address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, state, action, bits, observation = arguments
        given = builder.inttoptr(state, cgutils.voidptr_t), action, _generator_at(context, builder, bits), observation
        return _call_numba(context, builder, address, OUTCOME(types.voidptr, VECTOR, GENERATOR, VECTOR), given)

    return OUTCOME(types.int64, types.int64, VECTOR, types.int64, VECTOR), generate


@strict_kernel
def simulate(address: int, state: int, action: np.ndarray, bits: int, observation: np.ndarray) -> Any:
    """`call_simulator`, for Python."""
    return call_simulator(address, state, action, bits, observation)


def precompile_simulate() -> None:
    precompile(partial(simulate, 0, 0, np.empty(0), 0, np.empty(0)))
