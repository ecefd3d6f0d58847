"""What lets one solver run on a CPU core and on a block of CUDA threads.

A team of threads solves a pair together. Every thread runs the same code, takes its share of each
loop, and waits at a `barrier` before it reads what the others wrote. On the CPU the team is one
thread, whose share is everything. The functions here say so, and `cuda_kernel` overloads them.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core.cpu import CPUContext
from numba.extending import intrinsic, lower_builtin, overload, register_jitable, type_callable

Plane = np.ndarray  # float32, flat; a bare pointer once compiled

# Nothing allocates, so there are no references to count; and nothing raises, so loops vectorise.
COMPILER_OPTIONS: Any = {"fastmath": True, "error_model": "numpy", "_nrt": False}


Function = TypeVar("Function", bound=Callable[..., Any])


def portable(function: Function) -> Function:
    """Compile a function for whichever device calls it."""
    register_jitable(**COMPILER_OPTIONS)(function)
    return function


def forced_inline(function: Function) -> Function:
    """`portable`, for a function so long that a call would be kept, and the loop not vectorised."""
    register_jitable(forceinline=True, **COMPILER_OPTIONS)(function)
    return function


def _on_one_thread(function: Callable[..., Any]) -> Any:
    """Declare something that each device does in its own way, and give the CPU's way."""

    @wraps(function)
    def primitive(*arguments: Any) -> Any:
        return primitive.__wrapped__(*arguments)  # only when interpreted, as in CUDA's simulator

    overload(primitive, COMPILER_OPTIONS, strict=False, target="cpu")(lambda *_: function)
    return primitive


@_on_one_thread
def span(start: int, stop: int) -> range:
    """This thread's share of a run of pixels."""
    return range(start, stop)


@_on_one_thread
def rows(height: int) -> range:
    """This thread's share of the rows; it then takes its share of their `columns`."""
    return range(height)


@_on_one_thread
def columns(width: int) -> range:
    return range(width)


@_on_one_thread
def barrier() -> None:
    """Wait until the whole team is here."""


@_on_one_thread
def total(value: np.float32, scratch: Plane) -> np.float32:
    """The sum of every thread's value."""
    return value


@_on_one_thread
def band_pixels() -> int:
    """How many pixels to iterate on at a time: as many as stay in the nearest cache."""
    return 512


def distinct_planes() -> None:
    """Promise that the calling function reaches no plane through two of its arguments.

    This is C's `restrict`. Without it, each loop starts by comparing every pair of its planes.
    """


type_callable(distinct_planes)(lambda _: lambda: types.none)


@lower_builtin(distinct_planes)
def _mark_arguments(context: Any, builder: Any, *_: Any) -> Any:
    if isinstance(context, CPUContext):  # on a GPU, other threads write to the planes too
        for argument in builder.function.args:
            if argument.type.is_pointer:
                argument.add_attribute("noalias")
    return context.get_dummy_value()


def plane(workspace: np.ndarray, index: int) -> Plane:
    """A row of the workspace. Unlike an array, a pointer has no negative indices to test for."""
    return workspace[index]


def _type_address(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


_address: Any = intrinsic(_type_address)


@overload(plane, jit_options=COMPILER_OPTIONS, strict=False)
def _plane(workspace: Any, index: Any) -> Any:
    return lambda workspace, index: _address(workspace[index])
