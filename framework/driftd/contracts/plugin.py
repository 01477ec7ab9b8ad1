"""What all plugins share: typed options, declared state and kernels."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Duration = Annotated[float, "duration"]
"""An option in the stream's time: a plain number, or seconds spelled like ``15m`` or ``7d``."""

_F = TypeVar("_F", bound=Callable[..., Any])
_YEAR = 365.2425 * 86400
"""The mean year, in seconds."""
_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "mo": _YEAR / 12, "y": _YEAR}


def seconds(text: str) -> float | None:
    """The seconds in a duration such as ``90s``, or None if the text has no unit."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(ms|mo|[smhdwy])", text.strip())
    return float(match[1]) * _SECONDS[match[2]] if match else None


def kernel(function: _F) -> _F:
    """Mark a method, or a function that methods call, as one that numba can compile."""
    function.is_kernel = True  # type: ignore[attr-defined]
    return function


def is_kernel(function: object) -> bool:
    return getattr(function, "is_kernel", False) is True


class Shape(NamedTuple):
    """The size of one key's model. ``features`` includes the intercept, which is column 0."""

    outputs: int
    features: int
    tracks: int


Dimension = int | str | Callable[[Any, Shape], int]
Scope = Literal["key", "partition"]
Precision = type[np.float64] | type[np.float32]


class Stored:
    """An array that the engine allocates and, unless it is scratch space, grows and saves."""

    def __init__(
        self,
        dimensions: tuple[Dimension, ...],
        fill: float,
        scope: Scope | Literal["scratch", "operation"],
        dtype: Precision,
    ) -> None:
        if len(dimensions) > 4:
            raise ValueError("state has at most four dimensions")
        if scope not in ("key", "partition", "scratch", "operation") or dtype not in (np.float64, np.float32):
            raise ValueError('the scope of state is "key" or "partition", and its dtype np.float64 or np.float32')
        self.dimensions, self.fill, self.scope, self.single = dimensions, fill, scope, dtype == np.float32
        self.filled = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, holder: Any, value: Array | float) -> None:
        holder._arrays[self.name][...] = value

    def shape(self, holder: object, shape: Shape) -> tuple[int, ...]:
        def size(dimension: Dimension) -> int:
            if isinstance(dimension, str):
                return int(getattr(shape if dimension in Shape._fields else holder, dimension))
            return int(dimension(holder, shape) if callable(dimension) else dimension)

        return tuple(map(size, self.dimensions))


class State(Stored):
    """Declare an array of state, such as ``velocity = State("outputs", "features")``.

    A dimension is a number, ``"outputs"``, ``"features"``, ``"tracks"``, the name of an option or
    property, or a function of the plugin and its `Shape`. When a feature or class appears, the
    array keeps its values and the new cells hold ``fill``.

    Stages, feature maps and predictors may also have ``dtype=np.float32``, and ``scope="partition"`` for one
    array that all the keys of a partition share. For a large array that fills from its first row on, ``filled`` names
    the `Scalar` that counts those rows, and only they are copied when the array grows.
    """

    def __init__(
        self,
        first: Dimension,
        *rest: Dimension,
        fill: float = 0.0,
        scope: Scope = "key",
        dtype: Precision = np.float64,
        filled: str = "",
    ) -> None:
        super().__init__((first, *rest), fill, scope, dtype)
        self.filled = filled

    def __get__(self, holder: Any, owner: type) -> Array:
        return self if holder is None else holder._arrays[self.name]  # type: ignore[return-value]


class Scalar(Stored):
    """Declare one number of state, such as ``count = Scalar()``."""

    def __init__(self, fill: float = 0.0, *, scope: Scope = "key") -> None:
        super().__init__((), fill, scope, np.float64)

    def __get__(self, holder: Any, owner: type) -> float:
        return self if holder is None else holder._arrays[self.name][()]  # type: ignore[return-value]


class Scratch(Stored):
    """Declare working space, since a kernel that allocates is slow. A call may find any values in it."""

    def __init__(self, first: Dimension, *rest: Dimension, dtype: Precision = np.float64) -> None:
        super().__init__((first, *rest), 0.0, "scratch", dtype)

    def __get__(self, holder: Any, owner: type) -> Array:
        return self if holder is None else holder._arrays[self.name]  # type: ignore[return-value]


def _declared(cls: type, kind: type) -> dict[str, Any]:
    """The class attributes of one kind, those of base classes first."""
    members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, kind)}


declared: Callable[[type, type], dict[str, Any]] = functools.cache(_declared)


@dataclass_transform(kw_only_default=True)
class Plugin:
    """The base of every plugin. Annotated attributes are options; `State` and `Scalar` attributes are state.

    Check options in ``__post_init__`` and raise ValueError. Keep everything that changes in
    declared state: one instance serves every key.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = ("regression", "classification")
    version: ClassVar[int] = 1
    """Raise it when the meaning or shape of the state changes, and write `migrate`."""
    methods: ClassVar[tuple[str, ...]] = ()
    """The methods of this kind that the learning loop calls."""

    def __new__(cls, **options: Any) -> Self:
        plugin = super().__new__(cls)
        vars(plugin)["_given"] = sorted(options)  # its id names these, and no others
        return plugin

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True)

    @classmethod
    def is_compilable(cls) -> bool:
        """Whether every method that the loop calls is a kernel."""
        return all(map(is_kernel, overridden(cls).values()))

    @classmethod
    def has_state(cls, scope: Scope) -> bool:
        return any(state.scope == scope for state in declared(cls, Stored).values())

    def migrate(self, version: int, state: dict[str, Array]) -> dict[str, Array]:
        """Turn the arrays that an earlier ``version`` saved into those of this version."""
        raise NotImplementedError


def overridden(cls: type[Plugin]) -> dict[str, Callable[..., Any]]:
    """The loop's methods that a plugin defines; the others do nothing."""
    contract = next(base for base in cls.__mro__ if "methods" in vars(base))
    methods = {name: getattr(cls, name) for name in cls.methods}
    return {name: method for name, method in methods.items() if method is not getattr(contract, name)}
