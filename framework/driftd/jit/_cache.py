"""Machine code on disk. A file that is damaged, or cannot be written, only costs a compilation."""

import contextlib
import hashlib
import importlib
import pickle
import re
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from driftd.jit._reach import code_in


class Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache of one function, in `_Files`."""

    def __init__(self, function: Any, digest: str) -> None:
        """``digest`` covers what the function can reach, unless the types of its arguments do."""
        super().__init__(function)
        # numba's own name has the function's line number, and its stamp the time at which the file was saved.
        file = Path(function.__code__.co_filename)
        name = re.sub(r"[<>]", "", f"{file.stem}.{function.__qualname__}.{sys.implementation.cache_tag}")
        self._cache_file = _Files(Path(self.cache_path), name, (code_in(file), digest))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it could compile, which is a third of a warm start.
        # The symbols that machine code may refer to come from these two.
        rtsys.initialize(context)
        importlib.import_module("numba.cpython.hashing")
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


class _Files:
    """A checksummed file for each signature. With no index, processes that race cannot mix them up."""

    def __init__(self, folder: Path, name: str, source_stamp: object) -> None:
        self._folder, self._name = folder, name
        self._prefix = f"{name}.{_digest(repr((numba.__version__, source_stamp)).encode()).hex()}"

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._prefix}.{_digest(repr(key).encode()).hex()}.nbc"

    def load(self, key: object) -> Any:
        path = self._path(key)
        with contextlib.suppress(OSError):
            data = path.read_bytes()
            if data[:8] == _digest(path.name.encode() + data[8:]):
                return pickle.loads(data[8:])
        return None

    def save(self, key: object, code: object) -> None:
        path, data = self._path(key), serialize.dumps(code)
        unfinished = path.with_suffix(f".{uuid.uuid4().hex}")
        unfinished.write_bytes(_digest(path.name.encode() + data) + data)
        unfinished.replace(path)
        for other in self._folder.iterdir():
            if other.name.startswith(f"{self._name}.") and not other.name.startswith(self._prefix):
                other.unlink(missing_ok=True)  # compiled from an earlier source


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:8]
