import gc
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from support import ROOT
from support import broker as kafka_broker
from support.streams import STREAMS
from support.workers import workers

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(50_000, 20, 100)  # as the command does: compiling makes millions of objects


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that it does not run alone at the end."""
    items.sort(key=lambda item: item.name != "test_a_new_users_first_hour")


def require(condition, reason):
    """In CI, a test that would be skipped fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def kafka_tools():
    require(not kafka_broker.missing_tools(), f"Apache Kafka needs {kafka_broker.missing_tools()}")


@pytest.fixture(scope="session")
def kafka(kafka_tools):
    with kafka_broker.running() as broker:
        yield broker


@pytest.fixture
def start_worker(kafka, tmp_path):
    with workers(kafka, tmp_path) as start:
        yield start


@pytest.fixture
def program():
    """Finds a program on the PATH, or where .ci/run unpacks it."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path=f"{ROOT}/.cache/tools/usr/bin:{ROOT}/.cache/conda/bin")
        require(path, f"{name} is not installed")
        return path

    return find


@pytest.fixture
def public_streams():
    require(STREAMS.is_dir(), "the public streams are not beside this checkout")
    return STREAMS
