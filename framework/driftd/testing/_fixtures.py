"""The pytest plugin."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest

from driftd import testing


@pytest.fixture
def driftd_replay() -> Callable[..., Any]:
    """`driftd.testing.replay`: run a recording, a file or a list of dicts with no broker."""
    return testing.replay


@pytest.fixture
def driftd_broker() -> Iterator[str]:
    """The address of an embedded broker, which is new for each test."""
    with testing.embedded_broker() as address:
        yield address
