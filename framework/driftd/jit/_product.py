# mypy: disable-error-code="attr-defined, misc, no-untyped-def, no-untyped-call, untyped-decorator"
"""Compiles `vectors.add_product` to vector instructions.

The target is cut into tiles of a few rows by 64 bytes, each of which stays in registers while its sums
run. Every cell adds its products in order, and none is fused, so the result is that of the plain loop.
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
"""A row that is left over takes several tiles at once, or each addition would wait for the one before."""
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
    """Reads and writes the columns of one tile, of which the last may lack some."""

    def __init__(self, builder, vector, bits, column, columns):
        self._builder, self.vector, self.column = builder, vector, column
        self._suffix = f"v{vector.count}f{bits}.p0"
        lanes = ir.VectorType(WORD, vector.count)
        left = spread(builder, builder.sub(columns, column), lanes)
        self._mask = builder.icmp_signed("<", lanes(list(range(vector.count))), left)

    def load(self, matrix, row):
        arguments = [self._address(matrix, row), _SMALL(4), self._mask, ir.Constant(self.vector, None)]
        return self._call("load", self.vector, arguments)

    def store(self, matrix, row, value):
        self._call("store", ir.VoidType(), [value, self._address(matrix, row), _SMALL(4), self._mask])

    def _address(self, matrix, row):
        return self._builder.bitcast(matrix.at(row, self.column), self.vector.as_pointer())

    def _call(self, name, result, arguments):
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, f"llvm.masked.{name}.{self._suffix}")
        return self._builder.call(function, arguments)


def _tile(builder, panels, rows, target, left, right):
    sums = [(panel, row, cgutils.alloca_once(builder, panel.vector)) for panel in panels for row in rows]
    for panel, row, total in sums:
        builder.store(panel.load(target, row), total)
    with cgutils.for_range(builder, right.shape[0]) as loop:
        cells = {panel: panel.load(right, loop.index) for panel in panels}
        for panel, row, total in sums:
            factor = spread(builder, builder.load(left.at(row, loop.index)), panel.vector)
            builder.store(builder.fadd(builder.load(total), builder.fmul(factor, cells[panel])), total)
    for panel, row, total in sums:
        panel.store(target, row, builder.load(total))


@intrinsic
def _add_product(_, target, left, right):
    bits = target.dtype.bitwidth

    def build(context, builder, signature, arguments):
        matrices = [_Matrix(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)]
        rows, columns = matrices[0].shape
        vector = ir.VectorType(context.get_value_type(target.dtype), _TILE_BITS // bits)
        in_tiles = builder.sub(rows, builder.srem(rows, WORD(_TILE_ROWS)))
        for start, stop, height, width in (WORD(0), in_tiles, _TILE_ROWS, 1), (in_tiles, rows, 1, _PANELS_OF_A_ROW):
            with (
                cgutils.for_range_slice(builder, WORD(0), columns, WORD(width * vector.count)) as (column, _),
                cgutils.for_range_slice(builder, start, stop, WORD(height)) as (row, _),
            ):
                firsts = (builder.add(column, WORD(p * vector.count)) for p in range(width))
                panels = [_Panel(builder, vector, bits, first, columns) for first in firsts]
                _tile(builder, panels, [builder.add(row, WORD(r)) for r in range(height)], *matrices)

    return types.none(target, left, right), build


@overload(vectors.add_product, jit_options=OPTIONS)
def _overload(target, left, right):
    matrices = (target, left, right)
    fits = all(isinstance(m, types.Array) and m.ndim == 2 and m.dtype == target.dtype for m in matrices)
    if not fits or not isinstance(target.dtype, types.Float) or "F" in (target.layout, right.layout):
        raise errors.TypingError("add_product() takes three matrices of one dtype; only the second may be transposed")
    return lambda target, left, right: _add_product(target, left, right)
