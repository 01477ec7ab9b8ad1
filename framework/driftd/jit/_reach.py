"""Finds what a frame's kernels can reach, all of which ends up in their machine code.

numba's disk cache notices only a change to a function's own file. The digest made here also covers its
callees, and the values of the constants they read, as this process holds them.
"""

import enum
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from driftd.contracts.frames import Field
from driftd.contracts.plugin import is_kernel
from driftd.jit.frames import fields

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("numpy", "numba")


def code_in(file: Path) -> bytes:
    """A source file without its docstrings and blank lines, so that editing those leaves the cache as it is."""
    return _code_in(file, file.stat().st_mtime_ns)


@functools.cache
def _code_in(file: Path, changed: int) -> bytes:
    return re.sub(rb"\s*\n", b"\n", re.sub(rb'(?ms)^ *""".*?"""', b"", file.read_bytes()))


def kernels_of(cls: type) -> dict[str, Callable[..., Any]]:
    return dict(inspect.getmembers(cls, is_kernel))


class Reach:
    """The kernels that a frame and some functions can call, and a digest of all that they read."""

    def __init__(self, frame: type, *functions: Callable[..., Any]) -> None:
        self.kernels: list[Callable[..., Any]] = []
        self._docstring = ""
        self._seen: set[int] = set()
        self._files = {*_PACKAGE.glob("jit/*.py"), *_PACKAGE.glob("contracts/*.py")}
        facts = [repr(fact).encode() for fact in self._facts((Field("part", frame), functions))]
        sources = sorted(code_in(file) for file in self._files if file.is_file())
        self.digest = hashlib.sha256(b"".join(facts + sources)).hexdigest()[:12]

    def _facts(self, value: Any) -> Iterator[object]:
        """What tells this value from another, in a form that is the same in every process."""
        yield type(value).__name__
        match value:
            case Field("part" | "parts" | "shared", cls):
                yield from self._facts((*fields(cls).items(), *kernels_of(cls).items()))
            case dict():
                yield from self._facts(tuple(value.items()))
            case slice():
                yield from self._facts((value.start, value.stop, value.step))
            case enum.EnumType():
                yield from self._facts(dict(value.__members__))
            case tuple() | list():
                yield len(value), getattr(value, "_fields", ())
                for member in value:
                    yield from self._facts(member)
            case (
                None | int() | float() | complex() | str() | bytes() | range() | enum.Enum() | np.generic() | np.dtype()
            ):
                yield value
            case np.ndarray():
                yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
            case frozenset() | set():
                yield sorted(map(repr, value))
            case CodeType():
                yield value.co_code, value.co_names
                yield from self._facts([c for c in value.co_consts if c is not self._docstring])
            case ModuleType():
                yield value.__name__
            case _ if callable(value):
                yield from self._callable_facts(value)
                yield from self._facts(getattr(value, "__wrapped__", None))

    def _callable_facts(self, value: Any) -> Iterator[object]:
        module = getattr(value, "__module__", None) or ""
        yield module, getattr(value, "__name__", None), getattr(value, "_fields", None)
        if id(value) in self._seen or _package(module) in _LIBRARIES:
            return
        self._seen.add(id(value))
        if file := getattr(sys.modules.get(module), "__file__", None):
            self._files.add(Path(file))
        if isinstance(value, FunctionType):
            names = tuple(dict.fromkeys(_names(value.__code__)))
            if is_kernel(value):
                self.kernels.append(value)
            read = [value.__globals__[name] for name in names if name in value.__globals__]
            read += [cell.cell_contents for cell in value.__closure__ or ()]
            for held in read:  # the list grows, to follow `package.module.name`
                if isinstance(held, ModuleType) and _package(held.__name__) not in _LIBRARIES:
                    members = (getattr(held, name) for name in names if hasattr(held, name))
                    read += [m for m in members if not isinstance(m, ModuleType) or id(m) not in map(id, read)]
            self._docstring = value.__doc__ or ""
            yield from self._facts((value.__code__, value.__defaults__, value.__kwdefaults__, *read))


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code mentions, its inner functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _package(module: str) -> str:
    return module.partition(".")[0]
