"""TV-L1 on one CPU core."""

import cv2
import numpy as np
from numba import njit

F = np.float32


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _iterate(gx: np.ndarray, gy: np.ndarray, rho: np.ndarray, u: np.ndarray, p: np.ndarray) -> None:
    height, width = gx.shape
    for _ in range(15):
        for y in range(height):
            for x in range(width):
                a, b = gx[y, x], gy[y, x]
                step = -(rho[y, x] + a * u[y, x, 0] + b * u[y, x, 1]) / (a * a + b * b + F(1e-6))
                step = min(max(step, F(-0.12)), F(0.12))
                for c in range(2):
                    left, up = p[c, 0, y + 1, x], p[c, 1, y, x + 1]
                    divergence = p[c, 0, y + 1, x + 1] - left + p[c, 1, y + 1, x + 1] - up
                    u[y, x, c] += step * (b if c else a) + F(0.3) * divergence
        for c in range(2):
            for y in range(height):
                for x in range(width):
                    dx = F(0.833) * (u[y, min(x + 1, width - 1), c] - u[y, x, c])
                    dy = F(0.833) * (u[min(y + 1, height - 1), x, c] - u[y, x, c])
                    shrink = F(1) / (F(1) + np.sqrt(dx * dx + dy * dy))
                    p[c, 0, y + 1, x + 1] = (p[c, 0, y + 1, x + 1] + dx) * shrink
                    p[c, 1, y + 1, x + 1] = (p[c, 1, y + 1, x + 1] + dy) * shrink


def _pair(first: np.ndarray, second: np.ndarray, warps: int) -> np.ndarray:
    height, width = first.shape
    u: np.ndarray = np.zeros((height, width, 2), F)
    if min(height, width) >= 32:
        u = 2 * cv2.resize(_pair(cv2.pyrDown(first), cv2.pyrDown(second), 3), (width, height))
    p = np.zeros((2, 2, height + 1, width + 1), F)
    grid = np.dstack(np.meshgrid(np.arange(width, dtype=F), np.arange(height, dtype=F)))
    for _ in range(warps):
        at = grid + u
        warped = cv2.remap(second, at[..., 0], at[..., 1], 1, borderMode=cv2.BORDER_REPLICATE)
        gy, gx = np.gradient((first + warped) / 2)
        _iterate(gx, gy, warped - first - gx * u[..., 0] - gy * u[..., 1], u, p)
        u = cv2.medianBlur(u, 3)
    return u


def solve(frames: np.ndarray) -> np.ndarray:
    fields = np.empty((len(frames) - 1, *frames.shape[1:], 2), F)
    for t in range(len(fields)):
        fields[t] = _pair(frames[t].astype(F), frames[t + 1].astype(F), 1)
    return fields
