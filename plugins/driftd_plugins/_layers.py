"""The arithmetic of small neural nets, in float32. The first unit of each layer is a constant 1."""

import numpy as np

from driftd import Array, add_product, kernel

WEIGHTS, _MEAN, _SQUARE, AVERAGE = range(4)
"""Each layer has its weights, Adam's two moments, and the running average that predicts."""
F = np.float32


@kernel
def next_seed(seed: float) -> int:
    """Park and Miller's generator."""
    return int(seed) * 48271 % 2_147_483_647


@kernel
def copy_row(target: Array, source: Array) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@kernel
def transpose(target: Array, source: Array) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[j, i] = source[i, j]


@kernel
def clear(matrix: Array) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@kernel
def product(target: Array, left: Array, right: Array) -> None:
    clear(target)
    add_product(target, left, right)


@kernel
def layer(units: Array, inputs: Array, weights: Array) -> None:
    product(units, inputs, weights)
    for r in range(units.shape[0]):
        for j in range(units.shape[1]):
            units[r, j] = max(units[r, j], F(0))
        units[r, 0] = 1.0


@kernel
def gate(blame: Array, units: Array) -> None:
    """A unit that was off, or is the constant, passes no blame back."""
    for r in range(units.shape[0]):
        for j in range(units.shape[1]):
            blame[r, j] = blame[r, j] if units[r, j] > 0 else F(0)
        blame[r, 0] = 0.0


@kernel
def adam(planes: Array, slopes: Array, first: int, end: int, rate: float, shrink: float, share: float) -> None:
    """One step for some rows. The tiny terms keep unused moments from becoming denormal, which is very slow."""
    step, keep, portion = F(rate), F(shrink), F(share)
    for i in range(first, end):
        weights, mean, square, average = planes[WEIGHTS, i], planes[_MEAN, i], planes[_SQUARE, i], planes[AVERAGE, i]
        slope = slopes[i]
        for j in range(len(slope)):
            g = slope[j] + F(1e-15)
            mean[j] += F(0.1) * (g - mean[j])
            square[j] += F(0.01) * (g * g - square[j])
            weights[j] = keep * weights[j] - step * mean[j] / (np.sqrt(square[j]) + F(1e-4))
            average[j] += portion * (weights[j] - average[j])
