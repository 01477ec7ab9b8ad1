"""Reading and writing a plugin's spelling, ``NAME[:option=value,...]``."""

import dataclasses
import functools
import math
import typing
from typing import Any, TypeVar

import msgspec

from driftd.contracts.plugin import Duration, Plugin, seconds
from driftd.errors import UsageError

_P = TypeVar("_P", bound=Plugin)


def option_types(cls: type) -> dict[str, Any]:
    """Each option's declared type."""
    return _option_types(cls)


@functools.cache
def _option_types(cls: type[Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def option_defaults(cls: type[Any]) -> dict[str, Any]:
    """Each option's default; None where the option is required."""
    return {f.name: None if f.default is dataclasses.MISSING else f.default for f in dataclasses.fields(cls)}


def option_values(plugin: Plugin) -> dict[str, Any]:
    return {name: getattr(plugin, name) for name in option_types(type(plugin))}


def configure(cls: type[_P], spelling: str) -> _P:
    """Make a plugin from its spelling."""
    types, options = option_types(cls), {}
    for pair in filter(None, spelling.partition(":")[2].split(",")):
        name, _, text = (part.strip() for part in pair.partition("="))
        if name not in types:
            raise UsageError(f"{cls.name} has no option {name!r}; it has: {', '.join(types) or 'none'}")
        try:
            options[name] = _parse(text, types[name])
        except ValueError as error:
            raise UsageError(f"{cls.name}: option {name} cannot be {text!r}: {error}") from None
    for name, default in option_defaults(cls).items():
        if default is None and name not in options:
            raise UsageError(f"{cls.name} needs the option {name}, as in {cls.name}:{name}=...")
    try:
        plugin = cls(**options)
    except ValueError as error:
        raise UsageError(f"{cls.name}: {error}") from None
    for name, value in option_values(plugin).items():
        if types[name] is int and value % 1:  # a kernel would see only the whole part
            raise UsageError(f"{cls.name}: option {name} is declared as int, but holds {value}")
    return plugin


def spell(plugin: Plugin) -> str:
    """The spelling of a plugin, with the options that differ from their defaults."""
    defaults = option_defaults(type(plugin))
    return _spelled(plugin, [name for name, value in option_values(plugin).items() if value != defaults[name]])


def identify(plugin: Plugin) -> str:
    """A plugin's id: its name, and the options that were given. A change of defaults leaves it as it is."""
    return _spelled(plugin, vars(plugin)["_given"])


def _spelled(plugin: Plugin, names: list[str]) -> str:
    values = {name: getattr(plugin, name) for name in names}
    pairs = [f"{name}={' '.join(map(str, v)) if isinstance(v, tuple) else v}" for name, v in values.items()]
    return f"{plugin.name}:{','.join(pairs)}" if pairs else plugin.name


def _parse(text: str, kind: Any) -> Any:
    if kind == Duration:
        return seconds(text) or _parse(text, float)
    if typing.get_origin(kind) is tuple:
        return tuple(_parse(number, float) for number in text.split())
    if typing.get_origin(kind) is typing.Literal and text not in typing.get_args(kind):
        raise ValueError(f"choose from {', '.join(typing.get_args(kind))}")
    if kind is float:
        if math.isnan(float(text)):
            raise ValueError("it is not a number")
        return float(text)
    return msgspec.convert(text, kind, strict=False)
