"""Frames: the objects into which a stage with much state divides it."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array

_T = TypeVar("_T")


class Frame:
    """An object with `State`, `Scratch` and `Given` attributes, and kernels as methods."""

    def set_first_values(self) -> None:
        """Set what the ``fill`` of its state cannot say. It is ordinary Python."""

    def set_first_shared(self) -> None:
        """The same for the state that a partition's keys share."""

    def admit(self, new: NDArray[np.bool_], saved: Mapping[str, Mapping[str, Array]]) -> None:
        """Adjust the state after the model has gained or lost some of this frame's members. It is ordinary Python.

        ``saved`` has the arrays of every frame as they were, by its name.
        """


class Field(NamedTuple):
    """What compiled code must know of one attribute of a frame. State that is not in the row is "apart"."""

    kind: Literal["stored", "apart", "floats", "ints", "float", "int", "bool", "choice", "parts", "part", "shared"]
    detail: Any = None
    """The names of an array's dimensions, the words of a choice, or the class of a part."""
    single: bool = False
    """True for an array of float32."""


class Given(Generic[_T]):
    """Declare an attribute that is no state, and that `Stage.lay_out` gives: a setting, an array or another frame."""

    def __init__(self, field: Field) -> None:
        self.field = field

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, holder: Any, owner: type) -> _T:
        return self if holder is None else holder._arrays[self.name]  # type: ignore[return-value]

    @staticmethod
    def floats(*dimensions: str) -> "Given[Array]":
        return Given(Field("floats", dimensions))

    @staticmethod
    def ints(*dimensions: str) -> "Given[NDArray[np.int64]]":
        return Given(Field("ints", dimensions))

    @staticmethod
    def number(kind: type[_T]) -> "Given[_T]":
        return Given(Field("bool" if kind is bool else "int" if kind is int else "float"))

    @staticmethod
    def part(cls: type[_T]) -> "Given[_T]":
        return Given(Field("part", cls))

    @staticmethod
    def parts(cls: type[_T]) -> "Given[Sequence[_T]]":
        return Given(Field("parts", cls))

    @staticmethod
    def shared_part(cls: type[_T]) -> "Given[_T]":
        """A frame that was placed with ``shared=True``. Only the stage itself can have one."""
        return Given(Field("shared", cls))
