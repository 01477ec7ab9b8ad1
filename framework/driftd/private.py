"""Files that hold users' records, which only their owner may read."""

import os
from pathlib import Path


def create_private(path: Path) -> Path:
    """Create an empty file, or empty one that exists."""
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    make_private(path)
    return path


def make_private(path: Path) -> None:
    """Take away what others may do with a file, if it exists and is ours."""
    if path.exists() and os.name == "posix" and path.stat().st_uid == os.geteuid():
        path.chmod(path.stat().st_mode & 0o700)
