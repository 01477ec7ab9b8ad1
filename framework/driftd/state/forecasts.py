"""Forecasts from a checkpoint, which stays as it is."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from driftd.pipeline.config import Config
from driftd.pipeline.latest import latest_forecasts
from driftd.state.head import Head
from driftd.state.saved import checkpoints_in, without_history
from driftd.state.store import Store

_KEYS_AT_ONCE = 2000


def stored_forecasts(
    store: Store, configure: Callable[[Head], Config], totals: tuple[float, ...]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each key's latest, over all partitions; see `latest_forecasts`."""
    for saved in without_history(checkpoints_in(store))[0].values():
        config, keys = configure(saved.head), saved.keys
        if config.settings.horizon:
            partition = saved.open(config, None, with_ledger=True)
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                chosen: Sequence[str] = keys[start : start + _KEYS_AT_ONCE]
                yield from latest_forecasts(partition, chosen, totals).items()
                for key in filter(partition.main.engine.slots.__contains__, chosen):
                    partition.main.engine.remove(key)
