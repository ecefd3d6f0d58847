"""A weighted sum over 4x4 pixels. LLVM leaves it scalar, so the CPU gets it spelt out in SIMD."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from twostream.flow.tvl1.schedules import Taps
from twostream.flow.tvl1.team import COMPILER_OPTIONS, Plane, portable

_QUAD = ir.VectorType(ir.FloatType(), 4)
_LANES = [ir.IntType(32)(k) for k in range(4)]


@portable
def weigh_patch(image: Plane, corner: int, stride: int, across: Taps, down: Taps) -> np.float32:
    a, b, c, d = across
    result = np.float32(0)
    for k in range(4):
        i = corner + k * stride
        result += down[k] * (a * image[i] + b * image[i + 1] + c * image[i + 2] + d * image[i + 3])
    return result


def _type_quads(context: Any, image: Any, corner: Any, stride: Any, across: Any, down: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        image, i, stride, across, down = arguments

        def quad(values: list[ir.Value]) -> ir.Value:
            vector = _QUAD(ir.Undefined)
            for lane, value in zip(_LANES, values, strict=True):
                vector = builder.insert_element(vector, value, lane)
            return vector

        sums = _QUAD(None)
        for weight in cgutils.unpack_tuple(builder, down):
            address = builder.bitcast(builder.gep(image, [i]), _QUAD.as_pointer())
            row = builder.load(address, align=4)
            sums = builder.fadd(sums, builder.fmul(row, quad([weight] * 4)))
            i = builder.add(i, stride)
        sums = builder.fmul(sums, quad(cgutils.unpack_tuple(builder, across)))
        a, b, c, d = (builder.extract_element(sums, lane) for lane in _LANES)
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float32(image, corner, stride, across, down), generate


_weigh_quads: Any = intrinsic(_type_quads)


@overload(weigh_patch, COMPILER_OPTIONS, strict=False, target="cpu")
def _weigh_patch_on_cpu(*_: Any) -> Any:
    return lambda image, corner, stride, across, down: _weigh_quads(
        image, corner, stride, across, down
    )
