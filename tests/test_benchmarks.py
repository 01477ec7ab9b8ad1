"""No test runs the benchmarks, so this one sees to it that they fit the source."""

import importlib
import pkgutil

import pytest

import benchmarks

SCRIPTS = ("__main__", "quix")
PEERS = ("statsmodels", "vowpalwabbit")
"""Only `make bench` installs these."""


@pytest.mark.parametrize(
    "name", [own.name for own in pkgutil.iter_modules(benchmarks.__path__) if own.name not in SCRIPTS]
)
def test_a_benchmark_finds_all_that_it_imports(name):
    try:
        importlib.import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        assert error.name in PEERS
