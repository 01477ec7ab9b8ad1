"""All that knows numba: frames, which compiled and interpreted code both read, and the compiler.

The compiler leans on some of numba's internals. Where those do not fit, only ``--interpret`` works.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from driftd.errors import DriftdError, first_line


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


def compile_function(function: Callable[..., None], signature: str) -> Callable[..., None]:
    """Compile a small function that stands alone. It must also work with --interpret, where numba may not fit."""
    with contextlib.suppress(MisfitError):
        return compiler().compile_function(function, signature)  # type: ignore[no-any-return]
    return function
