"""Public names that load on first use."""

import importlib
from collections.abc import Callable, Sequence


def exporter(names: Sequence[str], homes: Sequence[str]) -> Callable[[str], object]:
    """A module's ``__getattr__``, which looks for each of ``names`` in the ``homes`` in turn."""

    def find(name: str) -> object:
        if name not in names:
            raise AttributeError(name)
        modules = (importlib.import_module(f"driftd.{home}") for home in homes)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    return find
