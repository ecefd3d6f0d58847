"""Image operations on one level of a plane. Each ends with the team in step."""

import numpy as np

from twostream.flow.tvl1.layout import HALO, Level, pixel
from twostream.flow.tvl1.schedules import Taps
from twostream.flow.tvl1.team import Plane, barrier, columns, distinct_planes, portable, rows, span

# A bare Python float would turn the arithmetic around it into float64.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)


@portable
def extend(image: Plane, level: Level) -> None:
    """Repeat the border into the halo."""
    for y in span(0, level.height):
        left, right = pixel(level, y, 0), pixel(level, y, level.width - 1)
        leftmost, rightmost = image[left], image[right]
        for k in range(HALO):
            image[left - HALO + k] = leftmost
        for k in range(HALO):
            image[right + 1 + k] = rightmost
    barrier()
    for k in rows(HALO):
        above, below = level.start - (k + 1) * level.stride, level.stop + k * level.stride
        for x in columns(level.stride):
            image[above + x] = image[level.start + x]
            image[below + x] = image[level.stop - level.stride + x]
    barrier()


@portable
def combine(a: Plane, b: Plane, weight: np.float32, target: Plane, level: Level) -> None:
    """target = a + weight b, halo included."""
    for i in span(level.start - HALO * level.stride, level.stop + HALO * level.stride):
        target[i] = a[i] + weight * b[i]
    barrier()


@portable
def copy(source: Plane, target: Plane, level: Level) -> None:
    combine(source, source, ZERO, target, level)


@portable
def clear(image: Plane, level: Level) -> None:
    for i in span(level.start, level.stop):
        image[i] = ZERO
    barrier()


@portable
def blur(source: Plane, target: Plane, scratch: Plane, taps: Taps, level: Level) -> None:
    """Filter along both axes. The source is extended first, and may be the target."""
    extend(source, level)
    for here, there, step in ((source, scratch, level.stride), (scratch, target, 1)):
        for i in span(level.start, level.stop):
            there[i] = (
                taps[0] * here[i]
                + taps[1] * (here[i - step] + here[i + step])
                + taps[2] * (here[i - 2 * step] + here[i + 2 * step])
                + taps[3] * (here[i - 3 * step] + here[i + 3 * step])
                + taps[4] * (here[i - 4 * step] + here[i + 4 * step])
            )
        barrier()


@portable
def median(image: Plane, scratch: Plane, level: Level) -> None:
    """Replace each pixel by the median of five columns' medians: nearly the 5x5 median."""
    extend(image, level)
    for here, there, step in ((image, scratch, level.stride), (scratch, image, 1)):
        for i in span(level.start, level.stop):
            a, b, c, d = here[i - 2 * step], here[i - step], here[i + step], here[i + 2 * step]
            # Neither the least nor the greatest of four can be the median of five.
            low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
            there[i] = median_of_three(low, high, here[i])
        barrier()
    extend(image, level)


@portable
def median_of_three(a: np.float32, b: np.float32, c: np.float32) -> np.float32:
    return max(min(a, b), min(max(a, b), c))


@portable
def differentiate(image: Plane, along_x: Plane, along_y: Plane, taps: Taps, level: Level) -> None:
    """The gradient of an extended image; `taps` weigh the differences 1 and 2 pixels out."""
    near, far = taps
    down = level.stride
    for i in span(level.start, level.stop):
        along_x[i] = near * (image[i + 1] - image[i - 1]) + far * (image[i + 2] - image[i - 2])
        along_y[i] = near * (image[i + down] - image[i - down]) + far * (
            image[i + 2 * down] - image[i - 2 * down]
        )
    barrier()


@portable
def resize(
    image: Plane,
    scratch: Plane,
    steps: tuple[np.float32, np.float32],  # source pixels for each target pixel, across and down
    gain: np.float32,
    source: Level,
    target: Level,
) -> None:
    """Fill one level of a plane from another, bilinearly, and multiply it by `gain`."""
    distinct_planes()
    larger = source if source.start < target.start else target
    for y in rows(source.height):
        row, resized = pixel(source, y, 0), pixel(larger, y, 0)
        # The two usual cases read at regular places, and so vectorise.
        if steps[0] == ONE + ONE:
            for x in columns(target.width):
                scratch[resized + x] = HALF * (image[row + 2 * x] + image[row + 2 * x + 1])
        elif abs(target.width - 2 * source.width) <= 1:
            for x in columns((target.width + 1) // 2):
                even = _centre(2 * x, steps[0], source.width) - _float(x)
                odd = _centre(2 * x + 1, steps[0], source.width) - _float(x)
                scratch[resized + 2 * x] = _near(image, row + x, even)
                scratch[resized + 2 * x + 1] = _near(image, row + x, odd)
        else:
            for x in columns(target.width):
                left, right, share = _between(x, steps[0], source.width)
                a, b = image[row + left], image[row + right]
                scratch[resized + x] = a + share * (b - a)
    barrier()
    for y in rows(target.height):
        above, below, share = _between(y, steps[1], source.height)
        for x in columns(target.width):
            a, b = scratch[pixel(larger, above, x)], scratch[pixel(larger, below, x)]
            image[pixel(target, y, x)] = gain * (a + share * (b - a))
    barrier()


@portable
def _between(index: int, step: np.float32, count: int) -> tuple[int, int, np.float32]:
    """The source pixels on either side of a resized pixel's centre, and the second's share."""
    position = _centre(index, step, count)
    before = int(position)
    return before, min(before + 1, count - 1), position - np.float32(before)


@portable
def _centre(index: int, step: np.float32, count: int) -> np.float32:
    """Where a resized pixel's centre lies among `count` source pixels."""
    return min(max((_float(index) + HALF) * step - HALF, ZERO), _float(count - 1))


@portable
def _near(image: Plane, i: int, past: np.float32) -> np.float32:
    """The image up to one pixel to the right of `i`, or to its left if `past` is negative."""
    here = image[i]
    return here + max(past, ZERO) * (image[i + 1] - here) + min(past, ZERO) * (here - image[i - 1])


@portable
def _float(index: int) -> np.float32:
    return np.float32(np.int32(index))  # AVX2 cannot convert 64-bit integers
