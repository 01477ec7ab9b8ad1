"""Arithmetic on vectors of equal length, which a compiled kernel does four cells at a time.

A vector is one row of an array, or a slice of it without a step.
"""

from driftd.contracts.plugin import Array

LANES = 4


def dot(a: Array, b: Array) -> float:
    """``a @ b``, for kernels. It adds in the same order, and so rounds the same, compiled or not."""
    products, odd, left_over = (a * b.reshape(a.shape)).tolist(), len(a) % 2, len(a) % LANES
    pair, four = products[odd:left_over] or [0.0, 0.0], [0.0] * LANES
    for place, product in enumerate(products[left_over:]):
        four[place % LANES] += product
    return float((products[0] if odd else 0.0) + (pair[0] + four[0] + four[2]) + (pair[1] + four[1] + four[3]))


def add_scaled(target: Array, source: Array, factor: float) -> None:
    """``target += source * factor``, for kernels. The two must be the same cells, or share none."""
    target[:] = target + source * factor


def add_product(target: Array, left: Array, right: Array) -> None:
    """``target += left @ right``, for kernels. It rounds the same, compiled or not.

    All three are matrices of one dtype, and ``target`` shares no cell with the others. Only ``left`` may
    be transposed, or have a step between its columns.
    """
    for k in range(len(right)):
        target += left[:, k, None] * right[k]


def rescale(target: Array, source: Array, scale: Array, unit: float) -> None:
    target[:] = source * (scale * unit)


def standardise(target: Array, source: Array, center: Array, inverse: Array) -> None:
    target[:] = (source - center) * inverse


def blend(target: Array, a: Array, a_weight: float, b: Array, b_weight: float) -> None:
    target[:] = a * a_weight + b * b_weight


def assign(target: Array, source: Array) -> None:
    """A copy in the pieces that the other functions read, which can then follow it without a stall."""
    target[:] = source


def copy_cells(target: Array, source: Array) -> None:
    """``target[...] = source`` for whole arrays of one shape, which compiled code does as a block."""
    target[...] = source
