"""For tests: replay a stream with no broker, check a plugin, or start the embedded broker.

With pytest, the fixtures ``driftd_replay`` and ``driftd_broker`` are there without an import.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftd.kafka.embedded import embedded_broker
    from driftd.testing._conformance import check_plugin
    from driftd.testing._replay import Replayed, replay

__all__ = ["Replayed", "check_plugin", "embedded_broker", "replay"]

# pytest imports this package in every project that has driftd installed, so it must cost nothing.
if not TYPE_CHECKING:
    from driftd._lazy import exporter

    __getattr__ = exporter(__all__, ["testing._replay", "testing._conformance", "kafka.embedded"])
