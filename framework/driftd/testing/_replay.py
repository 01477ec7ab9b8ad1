"""`driftd replay` as a function."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from driftd.streams.frames import is_frame, records_of
from driftd.streams.in_memory import Replayed, run
from driftd.streams.replay import BATCH

__all__ = ["Replayed", "replay"]


def replay(
    source: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
    *,
    labels_topic: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    sort: bool = False,
    batch_size: int = BATCH,
    **options: Any,
) -> Replayed:
    """Run a recording, a file, a DataFrame or some dicts through driftd. It takes the model options."""
    with run(
        records_of(source) if is_frame(source) else source, options, labels_topic, state_dir, sort, batch_size
    ) as ran:
        return ran[0]
