# mypy: disable-error-code="attr-defined, misc, no-untyped-def, no-untyped-call, untyped-decorator"
"""Teaches numba to read a frame (see `frames`)."""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    unbox,
)
from numba.np.arrayobj import make_array

from driftd.contracts.frames import Field, Given
from driftd.contracts.plugin import Shape
from driftd.contracts.vectors import copy_cells
from driftd.jit._inlined import OPTIONS
from driftd.jit.frames import FIELD_SIZE, FIELDS, SHAPE, fields, prefetch

WORD, _DOUBLE = ir.IntType(64), ir.DoubleType()


Known = tuple[tuple[str, int], ...]
"""Dimensions and settings, by name, that are compiled in as constants."""

_frame_types: dict[str, "FrameType"] = {}


class FrameType(types.Type):
    """Each frame class has a subclass of its own, which carries that class's methods."""

    cls: type
    known: Known

    @staticmethod
    def of(cls: type, known: Known, digest: str = "") -> "FrameType":
        name = f"{cls.__module__}.{cls.__qualname__}{known}{digest}"
        if name not in _frame_types or _frame_types[name].cls is not cls:
            subclass = type(f"{cls.__name__}Type", (FrameType,), {"cls": cls, "known": known})
            register_model(subclass)(_TwoAddresses)
            _frame_types[name] = subclass(name)
        return _frame_types[name]

    def __reduce__(self):
        return _named, (self.name,)  # so that numba's disk cache never stores a class


def _named(name: str) -> "FrameType":
    return _frame_types[name]


class PartsType(types.Type):
    """A sequence of frames of one class."""

    def __init__(self, item: FrameType) -> None:
        self.item = item
        super().__init__(f"parts({item})")


class ChoiceType(types.Type):
    """A ``Literal`` option: the position of a word, which compares with words at no cost."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self.words = words
        super().__init__(f"choice{words}")


@register_model(PartsType)
class _TwoAddresses(models.StructModel):
    """How compiled code holds a frame: the address of its row, and that of its table."""

    def __init__(self, manager, kind):
        super().__init__(manager, kind, [("data", types.int64), ("table", types.int64)])


@register_model(ChoiceType)
class _Position(models.PrimitiveModel):
    """How compiled code holds a choice: as one integer."""

    def __init__(self, manager, kind):
        super().__init__(manager, kind, WORD)


def _type_of(frame: FrameType, field: Field) -> Any:
    match field.kind:
        case "stored" | "apart" | "floats":
            cell = types.float32 if field.single else types.float64
            return types.Array(cell, len(field.detail), "C") if field.detail else cell
        case "ints":
            return types.Array(types.int64, len(field.detail), "C")
        case "choice":
            return ChoiceType(field.detail)
        case "part" | "shared":
            return FrameType.of(field.detail, frame.known)
        case "parts":
            return PartsType(FrameType.of(field.detail, frame.known))
    return {"float": types.float64, "int": types.int64, "bool": types.boolean}[field.kind]


@infer_getattr
class _Fields(AttributeTemplate):
    """Tells numba the type of each field of a frame."""

    key = FrameType

    def generic_resolve(self, frame, name):
        field = fields(frame.cls).get(name)
        return _type_of(frame, field) if field else None


def table_word(builder, address, index):
    """Load from a table. Tables are constant during a call, which lets LLVM hoist the load."""
    index = WORD(index) if isinstance(index, int) else index
    word = builder.load(builder.gep(builder.inttoptr(address, WORD.as_pointer()), [index]))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def array_at(context, builder, kind, pointer, shape):
    """A contiguous array over cells that something else owns."""
    cell = WORD(kind.dtype.bitwidth // 8)
    strides = [cell]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    count = functools.reduce(builder.mul, shape)
    shape, strides = (cgutils.pack_array(builder, words) for words in (shape, strides))
    return _struct(context, builder, kind, nitems=count, itemsize=cell, data=pointer, shape=shape, strides=strides)


def _struct(context, builder, kind, **members):
    """The others are null. numba's own proxies go through memory, which takes far longer to compile."""
    model = context.data_model_manager[kind]
    value = ir.Constant(model.get_value_type(), None)
    for name, member in members.items():
        value = model.set(builder, value, member, name)
    return value


def _pair(context, builder, kind, data, table):
    return _struct(context, builder, kind, data=data, table=table)


def _part(context, builder, kind, data, pairs, index):
    first = builder.mul(index, WORD(2))
    data = builder.add(data, table_word(builder, pairs, first))
    return _pair(context, builder, kind, data, table_word(builder, pairs, builder.add(first, WORD(1))))


def _locate(builder, frame_type, frame, name):
    """A field, its index in the table, and its address or value."""
    data, table = cgutils.unpack_tuple(builder, frame, 2)
    field = fields(frame_type.cls)[name]
    at = FIELDS + FIELD_SIZE * list(fields(frame_type.cls)).index(name)
    word = table_word(builder, table, at)
    return field, at, builder.add(data, builder.mul(word, WORD(8))) if field.kind == "stored" else word


@lower_getattr_generic(FrameType)
def _get(context, builder, frame_type, frame, name):
    field, at, word = _locate(builder, frame_type, frame, name)
    data, table = cgutils.unpack_tuple(builder, frame, 2)
    kind, known = _type_of(frame_type, field), dict(frame_type.known)
    if isinstance(kind, types.Array):
        # Arrays that read a dimension from the same word let LLVM keep it in one register.
        common = {dimension: SHAPE + index for index, dimension in enumerate(Shape._fields)}
        shape = [
            WORD(known[size]) if size in known else table_word(builder, table, common.get(size, at + 1 + axis))
            for axis, size in enumerate(field.detail)
        ]
        pointer = builder.inttoptr(word, context.get_data_type(kind.dtype).as_pointer())
        return array_at(context, builder, kind, pointer, shape)
    if name in known and isinstance(getattr(frame_type.cls, name), Given):
        return context.get_constant(kind, known[name])
    match field.kind:
        case "stored" | "apart":
            return builder.load(builder.inttoptr(word, _DOUBLE.as_pointer()))
        case "float":
            return builder.bitcast(word, _DOUBLE)
        case "bool":
            return builder.icmp_signed("!=", word, WORD(0))
        case "part":
            return _pair(context, builder, kind, data, word)
        case "shared":
            return _pair(context, builder, kind, table_word(builder, table, at + 1), word)
        case "parts":
            return _pair(context, builder, kind, data, builder.add(table, WORD(8 * at)))
    return word


def _assign(target, value):
    target[...] = value


@lower_setattr_generic(FrameType)
def _set(context, builder, signature, arguments, name):
    (frame_type, value_type), (frame, value) = signature.args, arguments
    field, _, address = _locate(builder, frame_type, frame, name)
    if field.kind not in ("stored", "apart"):
        raise TypeError(f"{name} is an option, and only state can be assigned")
    if field.detail:
        target = _get(context, builder, frame_type, frame, name)
        context.compile_internal(builder, _assign, types.none(_type_of(frame_type, field), value_type), [target, value])
    else:
        value = context.cast(builder, value, value_type, types.float64)
        builder.store(value, builder.inttoptr(address, _DOUBLE.as_pointer()))


@intrinsic
def _item(_, parts, index):
    def build(context, builder, signature, arguments):
        data, entry = cgutils.unpack_tuple(builder, arguments[0], 2)
        return _part(context, builder, parts.item, data, table_word(builder, entry, 0), arguments[1])

    return parts.item(parts, types.int64), build


@intrinsic
def _length(_, parts):
    def build(context, builder, signature, arguments):
        return table_word(builder, builder.extract_value(arguments[0], 1), 1)

    return types.int64(parts), build


@intrinsic
def _position(_, choice):
    return types.int64(choice), lambda context, builder, signature, arguments: arguments[0]


@intrinsic
def _copy_block(_, target, source):
    def build(context, builder, signature, arguments):
        to, of = (
            make_array(kind)(context, builder, value) for kind, value in zip(signature.args, arguments, strict=True)
        )
        cgutils.raw_memcpy(builder, to.data, of.data, of.nitems, 8)

    return types.none(target, source), build


@overload(copy_cells, jit_options=OPTIONS)
def _copy_cells(target, source):
    return lambda target, source: _copy_block(target, source)


@intrinsic
def _prefetch_cell(_, row, cell):
    def build(context, builder, signature, arguments):
        pointer = builder.gep(make_array(row)(context, builder, arguments[0]).data, [arguments[1]])
        small = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, small, small, small])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, small(0), small(2), small(1)])

    return types.none(row, types.int64), build


@overload(prefetch, jit_options=OPTIONS)
def _prefetch(row, cell):
    return lambda row, cell: _prefetch_cell(row, cell)


@overload(operator.getitem, jit_options=OPTIONS)
def _getitem(parts, index):
    return (lambda parts, index: _item(parts, index)) if isinstance(parts, PartsType) else None


@overload(len, jit_options=OPTIONS)
def _len(parts):
    return (lambda parts: _length(parts)) if isinstance(parts, PartsType) else None


def _compare_choices(operation):
    @overload(operation, prefer_literal=True, jit_options=OPTIONS)
    def compare(choice, word):
        if not (isinstance(choice, ChoiceType) and isinstance(word, types.StringLiteral)):
            return None
        position = choice.words.index(word.literal_value) if word.literal_value in choice.words else -1
        return lambda choice, word: operation(_position(choice), position)


_compare_choices(operator.eq)
_compare_choices(operator.ne)


@functools.cache
def accept_address(frame_type: FrameType) -> None:
    """Let Python pass the address of a table where compiled code expects a frame with no row."""

    @unbox(type(frame_type))
    def from_address(kind, value, c):
        return NativeValue(_pair(c.context, c.builder, kind, WORD(0), c.pyapi.long_as_longlong(value)))
