"""Client properties from a file and ``-X``. No message here ever holds a value: it may be a secret."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from driftd.errors import UsageError

_REGISTRY = "schema.registry."


def read_properties(file: Path | None, pairs: Iterable[str]) -> dict[str, str]:
    """Lines of ``name=value``, in which ``${NAME}`` stands for an environment variable."""
    lines = []
    if file:
        try:
            text = file.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise UsageError(f"cannot read {file}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from None
        numbered = enumerate(map(str.strip, text.splitlines()), 1)
        lines = [(f"{file}, line {n}", line) for n, line in numbered if line and line[0] not in "#!"]
    properties = {}
    for place, line in [*lines, *((f"-X number {n}", pair) for n, pair in enumerate(pairs, 1))]:
        if not (match := re.fullmatch(r"\s*([\w.-]+)\s*=\s*(.*)", line, re.DOTALL)):
            raise UsageError(f"{place} is not of the form name=value")
        try:
            properties[match[1]] = re.sub(r"\$\{(\w+)\}", lambda variable: os.environ[variable[1]], match[2])
        except KeyError as error:
            raise UsageError(f"{match[1]} needs the environment variable {error.args[0]}, which is not set") from None
    return properties


def split_properties(properties: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Those for Kafka, and those for the schema registry."""
    registry = {name.removeprefix(_REGISTRY): v for name, v in properties.items() if name.startswith(_REGISTRY)}
    return {name: value for name, value in properties.items() if not name.startswith(_REGISTRY)}, registry
