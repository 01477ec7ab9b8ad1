# mypy: disable-error-code="attr-defined, misc, no-untyped-def, no-untyped-call, untyped-decorator"
"""Compiles `vectors.add_product` to vector instructions.

The target is cut into tiles of a few rows by 64 bytes, each of which stays in registers while its sums
run. Every cell adds its products in order, and none is fused, so the result is that of the plain loop.
A tile that would reach past an edge is moved back over its neighbour, since masked loads and stores are slow.
"""

from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.extending import intrinsic, overload
from numba.np.arrayobj import make_array

from driftd.contracts import vectors
from driftd.jit._inlined import OPTIONS
from driftd.jit._lanes import spread
from driftd.jit._lowering import WORD

_TILE_BITS, _TILE_ROWS = 512, 6
_PANELS_OF_A_ROW = 3
"""With too few rows for a tile, each takes several panels at once, or an addition would wait for the one before."""
_SMALL, _BYTE = ir.IntType(32), ir.IntType(8)


class _Matrix:
    """The address of each cell of an array."""

    def __init__(self, context, builder, kind, value):
        array = make_array(kind)(context, builder, value)
        self._builder, self._data = builder, array.data
        self._strides = cgutils.unpack_tuple(builder, array.strides)
        self.shape = cgutils.unpack_tuple(builder, array.shape)

    def at(self, row, column):
        builder = self._builder
        offset = builder.add(builder.mul(row, self._strides[0]), builder.mul(column, self._strides[1]))
        return builder.bitcast(builder.gep(builder.bitcast(self._data, _BYTE.as_pointer()), [offset]), self._data.type)


class _Panel:
    """Reads and writes the columns of one tile. It changes none before ``column``."""

    def __init__(self, builder, vector, column, columns):
        self._builder, self.vector = builder, vector
        self._first = _least(builder, column, builder.sub(columns, WORD(vector.count)))
        self._overlap = builder.sub(column, self._first)

    def load(self, matrix, row):
        return self._builder.load(self._address(matrix, row), align=4)

    def store(self, matrix, row, value):
        kind = ir.VectorType(_SMALL, self.vector.count)
        overlap = spread(self._builder, self._builder.trunc(self._overlap, _SMALL), kind)
        is_new = self._builder.icmp_signed(">=", kind(list(range(kind.count))), overlap)
        merged = self._builder.select(is_new, value, self.load(matrix, row))
        self._builder.store(merged, self._address(matrix, row), align=4)

    def _address(self, matrix, row):
        return self._builder.bitcast(matrix.at(row, self._first), self.vector.as_pointer())


def _least(builder, a, b):
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _tile(builder, panels, row, height, target, left, right):
    """It changes no row before ``row``."""
    first = _least(builder, row, builder.sub(target.shape[0], WORD(height)))
    rows = [builder.add(first, WORD(r)) for r in range(height)]
    sums = {(panel, own): cgutils.alloca_once(builder, panel.vector) for panel in panels for own in rows}
    for (panel, own), total in sums.items():
        builder.store(panel.load(target, own), total)
    with cgutils.for_range(builder, right.shape[0]) as loop:
        cells = {panel: panel.load(right, loop.index) for panel in panels}
        for (panel, own), total in sums.items():
            factor = spread(builder, builder.load(left.at(own, loop.index)), panel.vector)
            builder.store(builder.fadd(builder.load(total), builder.fmul(factor, cells[panel])), total)
    for (panel, own), total in sums.items():
        with builder.if_then(builder.icmp_signed(">=", own, row), likely=True):
            panel.store(target, own, builder.load(total))


@intrinsic
def _add_product(_, target, left, right):
    bits = target.dtype.bitwidth

    def build(context, builder, signature, arguments):
        matrices = [_Matrix(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)]
        rows, columns = matrices[0].shape
        cell, lanes = context.get_value_type(target.dtype), _TILE_BITS // bits
        is_wide, is_tall = (
            builder.icmp_signed(">=", *pair) for pair in ((columns, WORD(lanes)), (rows, WORD(_TILE_ROWS)))
        )
        for fits, height, width, vector in (
            (builder.and_(is_wide, is_tall), _TILE_ROWS, 1, ir.VectorType(cell, lanes)),
            (builder.and_(is_wide, builder.not_(is_tall)), 1, _PANELS_OF_A_ROW, ir.VectorType(cell, lanes)),
            (builder.not_(is_wide), 1, 1, ir.VectorType(cell, 1)),
        ):
            with (
                builder.if_then(fits),
                cgutils.for_range_slice(builder, WORD(0), columns, WORD(width * vector.count)) as (column, _),
                cgutils.for_range_slice(builder, WORD(0), rows, WORD(height)) as (row, _),
            ):
                firsts = (builder.add(column, WORD(p * vector.count)) for p in range(width))
                panels = [_Panel(builder, vector, first, columns) for first in firsts]
                _tile(builder, panels, row, height, *matrices)

    return types.none(target, left, right), build


@overload(vectors.add_product, jit_options=OPTIONS)
def _overload(target, left, right):
    matrices = (target, left, right)
    fits = all(isinstance(m, types.Array) and m.ndim == 2 and m.dtype == target.dtype for m in matrices)
    if not fits or not isinstance(target.dtype, types.Float) or "F" in (target.layout, right.layout):
        raise errors.TypingError("add_product() takes three matrices of one dtype; only the second may be transposed")
    return lambda target, left, right: _add_product(target, left, right)
