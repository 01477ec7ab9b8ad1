"""All that knows numba: frames, which compiled and interpreted code both read, and the compiler.

The compiler leans on some of numba's internals. Where those do not fit, only ``--interpret`` works.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from driftd.errors import DriftdError, first_line

_Function = TypeVar("_Function", bound=Callable[..., Any])


class CompileError(Exception):
    """A plugin's kernel is not code that numba can compile."""


class MisfitError(DriftdError):
    """The installed numba cannot compile driftd's own code."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the installed numba does not fit this driftd ({cause}). Install driftd again, so that it gets "
            "the numba it needs, or give --interpret, which is hundreds of times slower"
        )


@functools.cache
def _imported() -> Any:
    try:
        return importlib.import_module("driftd.jit._compiler")
    except (ImportError, AttributeError, TypeError) as error:
        return MisfitError(first_line(error))


def compiler() -> Any:
    """The module that compiles. It is imported late, since importing numba is slow and may fail."""
    if isinstance(module := _imported(), MisfitError):
        raise module
    return module


def compiling_aside(plugins: Sequence[type], known: object) -> contextlib.AbstractContextManager[None]:
    """If the block has anything to compile, a second process compiles these plugins meanwhile."""
    compiler()
    return importlib.import_module("driftd.jit._aside").compiling_aside(plugins, known)  # type: ignore[no-any-return]


def routine(function: _Function) -> _Function:
    """Mark a function of arrays and numbers that has long loops. Kernels and ordinary code can both call it.

    It is compiled on its own, with vector instructions, and also under ``--interpret`` wherever numba fits.
    """
    return cast(_Function, functools.update_wrapper(_Routine(function), function))


class _Routine:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _compiled(self) -> Any:
        with contextlib.suppress(MisfitError):
            return compiler().compile_routine(self._function)
        return self._function

    @property
    def _numba_type_(self) -> Any:
        return self._compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)
