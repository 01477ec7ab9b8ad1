"""Reading a checkpoint for people, without changing it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from driftd.contracts.options import spell
from driftd.contracts.plugin import Array
from driftd.pipeline.config import Config
from driftd.pipeline.describe import describe, weights_by_family
from driftd.pipeline.partition import FILE, Partition
from driftd.pipeline.trainer import Trainer
from driftd.state.compatibility import check_head
from driftd.state.entries import Entries
from driftd.state.head import read_head, reading, settings_to_read
from driftd.state.positions import MERGED
from driftd.state.store import Store, never
from driftd.state.stored_trainer import MAIN_KEYS, StoredTrainer, prefix_for


def inspect(store: Store, keys: Sequence[str], most: int, plugins: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Each partition with the keys asked for or, if none are, its first few."""
    for number in store.partitions():
        names = sorted(name for name, _ in store.scan(number, never) if name.startswith(MAIN_KEYS))
        if not (saved := read_head(store, number)):
            continue
        head = saved[0]
        config = Config(replace(settings_to_read(head.settings, plugins), interpret=True), evaluate=False)
        check_head(head, config, store.name)
        trainer = Partition(config, number, head.schema).main
        entries = Entries(partial(store.get, number), head.models)
        with reading(store, number, "main/shared"):
            StoredTrainer(prefix_for(""), entries, None).restore_shared(trainer, False)
        shown = [MAIN_KEYS + key for key in keys] or list(islice(names, most))
        for name, data in store.get(number, shown).items():
            with reading(store, number, name):
                trainer.engine.import_key(name.removeprefix(MAIN_KEYS), entries.decode_key(name, data))
        merged = head.positions.get(MERGED)
        yield {
            "partition": None if number == FILE else number,
            "offset": head.positions.get("input", {}).get("offset"),
            **({"offsets": [own.get("input", {}).get("offset") for own in merged]} if merged else {}),
            "model": config.settings.model,
            "time_unit": "second" if config.settings.time else "record",
            "key_count": len(names),
            "keys": [_key(trainer, name) for name in trainer.engine.names],
        }
        store.release(number)


def _key(trainer: Trainer, name: str) -> dict[str, Any]:
    found = describe(trainer, name)

    def named(matrix: Array) -> dict[str, dict[str, float]]:
        return {
            output: dict(zip(found.features, row, strict=True))
            for output, row in zip(found.outputs, matrix.tolist(), strict=True)
        }

    tracks = zip(trainer.config.model.tracks, found.weights.tolist(), strict=True)
    return {
        "key": name or None,
        "labels": found.labels,
        "parameters": named(found.parameters),
        "drift": named(found.drift / found.pace),
        "families": weights_by_family(trainer, found.weights),
        "tracks": [{"step": spell(t.rule), "drift": list(map(spell, t.families)), "weight": w} for t, w in tracks],
        **({"cycles": found.cycles, "predictors": found.final_mix} if found.final_mix else {}),
    }
