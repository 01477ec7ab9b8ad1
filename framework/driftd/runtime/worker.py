"""The partitions of one process: it feeds them records, reports what happens, and checkpoints them."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from driftd.contracts.formats import Record, Records
from driftd.errors import DriftdError
from driftd.pipeline import comparison
from driftd.pipeline.config import Config
from driftd.pipeline.drift_alerts import drift_alerts
from driftd.pipeline.drift_words import told
from driftd.pipeline.incidents import Alert
from driftd.pipeline.ledger import Role
from driftd.pipeline.partition import FILE
from driftd.pipeline.summary import summarise
from driftd.pipeline.trainer import Results
from driftd.records.batch import Batch
from driftd.records.reader import MismatchError, Reader
from driftd.runtime.rejections import Rejections, TombstoneError
from driftd.state.checkpoint import Checkpointed
from driftd.state.contested import Contested
from driftd.state.positions import SILENCE
from driftd.state.store import Store, Writes, never

log = logging.getLogger("driftd")

_PATIENCE = 1000
"""So many records may come without a label before the user hears of it. With ``--id`` it is a hundred times as many."""
_FEW_LABELS = 20


class Input(NamedTuple):
    """Decoded records of one partition."""

    records: Records
    positions: Sequence[int]
    """Lines or offsets."""
    places: Sequence[str]
    """What goes before a position in a message: for a record, and for one of the labels topic."""
    label_only: Sequence[bool] = ()
    timestamps: Sequence[int] = ()
    """Those of the messages, in ms, if anything needs them."""
    partitions: Sequence[int] = ()
    """Each message's, if the input merges several. It fills the braces in ``places``."""
    are_windows: bool = False
    """True if the records were made of events. Their positions then count the partition's windows."""

    def where(self, index: int) -> str:
        place = self.places[bool(self.label_only and self.label_only[index])]
        return f"{place.format(self.partitions[index]) if self.partitions else place} {self.positions[index]}"

    def part(self, rows: slice) -> "Input":
        if rows.start == 0 and rows.stop >= len(self.records):
            return self
        optional = self.label_only[rows], self.timestamps[rows], self.partitions[rows]
        return Input(self.records[rows], self.positions[rows], self.places, *optional, self.are_windows)


class Worker:
    """Owns partitions, whether their records come from Kafka or from a file."""

    def __init__(self, config: Config, store: Store, seed: Store | None = None, tests: Sequence[Record] = ()) -> None:
        self.config, self.store, self._seed, self._tests = config, store, seed, tests
        self.owned: dict[int, Checkpointed] = {}
        self._registry, self._settings = config.registry, config.settings
        self._rejections = Rejections(self._settings.max_rejected)
        self._rejection_log, self._alarms = _Throttle("rejected records"), _Throttle("alarms")

    def restore(self, number: int, among: int = 1, cancelled: Callable[[], bool] = never) -> Checkpointed:
        """Read one of ``among`` partitions. It may run on another thread; add the result to `owned`."""
        room = max(self._settings.max_keys // among, 1)
        return (Contested if self.config.challengers else Checkpointed)(
            self.config,
            self.store,
            number,
            room=room,
            seed=self._seed,
            tests=self._tests,
            cancelled=cancelled,
        )

    def records_of(
        self, number: int, given: Input, rejected: Callable[[int, str], None] = lambda index, why: None
    ) -> Iterator[Input]:
        """What the model is to get of an input: all of it or, with ``--every``, the windows that it closes.

        Process each before asking for the next. ``rejected`` is told of each event that is.
        """
        held = self.owned[number]
        if not (windows := held.partition.windows):
            yield given
            return
        yield from self.silent_windows(number)
        first = 0
        while first < len(given.records):
            events = self._read(windows.reader, given, first)
            first += events.count
            yield from self._as_input(number, windows.gather(events))
            self._note_rejections(given, events, first)
            for index, why in sorted(events.rejected):
                rejected(index, why)

    def silent_windows(self, number: int) -> Iterator[Input]:
        """Those that a checkpoint says have closed because the topic was silent."""
        held = self.owned[number]
        if held.partition.windows and SILENCE in held.positions:
            yield from self._as_input(number, held.partition.windows.close(held.positions[SILENCE]))

    def last_windows(self, number: int) -> Iterator[Input]:
        """Those that are open at the end of an input which nothing will follow."""
        if windows := self.owned[number].partition.windows:
            yield from self._as_input(number, windows.finish())

    def _as_input(self, number: int, pieces: Iterator[Records]) -> Iterator[Input]:
        for records in filter(None, pieces):
            first = self.owned[number].partition.counts["accepted"] + 1
            yield Input(records, range(first, first + len(records)), ["window"], are_windows=True)

    def _read(self, reader: Reader, given: Input, first: int, most: int = sys.maxsize) -> Batch:
        try:
            return reader.read(given.records, given.label_only, first, most)
        except MismatchError as error:
            raise MismatchError(f"{given.where(error.position)}: {error}") from None

    def batches(self, number: int, given: Input) -> Iterator[tuple[Batch, Results]]:
        """Process all of an input. It may take several batches, as when its records are very wide."""
        first = 0
        while first < len(given.records):
            batch, results = self.process(number, given, first)
            first += batch.count
            yield batch, results

    def process(self, number: int, given: Input, first: int = 0) -> tuple[Batch, Results]:
        """Process one batch, from position ``first`` of an input."""
        partition = self.owned[number].partition
        public = None if number == FILE else number  # the number that hooks are told
        batch = self._read(partition.reader, given, first, partition.room)
        if not given.are_windows:
            self._note_rejections(given, batch, first + batch.count)
        if self.config.unlearned:
            self._skip_labels(given, batch)
        read = partition.counts["accepted"]
        results = partition.process(batch)
        if isinstance(held := self.owned[number], Contested):
            self._challenge(held, given, batch, results)
        if results.scored:
            self._registry.announce("on_scored", partition=public, scored=results.scored)
        for key, detector, row in results.alarms:
            index = batch.accepted[row]
            self._alarms.log(
                f"drift alarm by {detector}{f' for key {key!r}' if key else ''} at {given.where(index)}",
                logging.INFO,
            )
            self._registry.announce(
                "on_alarm",
                partition=public,
                key=key or None,
                detector=detector,
                position=given.positions[index],
            )
        for row, drift in partition.feature_drift.found:
            self._alarms.log(f"{told(drift)}, at {given.where(batch.accepted[row])}")
            self._registry.announce("on_feature_drift", partition=public, drift=dict(drift))
        results = results._replace(
            alerts=sorted([*results.alerts, *drift_alerts(partition, batch, results, read)], key=itemgetter(0))
        )
        self.announce_alerts(number, [alert for _, alert in results.alerts])
        if self._rejections.records >= (100 * _PATIENCE if self._settings.id else _PATIENCE):
            self.check_labels()
        return batch, results

    def _challenge(self, held: Contested, given: Input, batch: Batch, results: Results) -> None:
        """Give each challenger the records of a batch, and compare what it makes of their labels."""
        main, end = list(comparison.losses(held.partition, batch, results)), batch.first + batch.count
        for name, challenger in list(held.challengers.items()):
            partition, first, losses = challenger.partition, batch.first, list[Any]()
            try:
                while first < end:
                    own = self._read(partition.reader, given, first, min(partition.room, end - first))
                    if self.config.unlearned:
                        self._skip_labels(given, own)
                    first += own.count
                    losses += comparison.losses(partition, own, partition.process(own))
            except Exception as error:
                held.fail(name, error)
            else:
                held.comparisons[name].add(comparison.paired(main, losses))

    def announce_alerts(self, number: int, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert["kind"] == "anomaly" and alert["status"] == "open":
                self._alarms.log(f"incident at {alert['time']}: {alert['why']!r}", logging.INFO)
            self._registry.announce("on_alert", partition=None if number == FILE else number, alert=alert)

    def _skip_labels(self, given: Input, batch: Batch) -> None:
        times = batch.times if self._settings.time else np.array([given.timestamps[i] for i in batch.accepted]) / 1000
        if (rows := self.config.unlearned.contain(times)).any():
            self.config.notices.say("records have come that --skip-labels covers: they are predicted, but not learned")
            batch.unlearned = rows

    def _note_rejections(self, given: Input, batch: Batch, end: int) -> None:
        counted = batch.first
        for index, reason in sorted(batch.rejected):
            self._rejection_log.log(f"rejected {given.where(index)}: {reason}")
            self._registry.announce("on_rejected", where=given.where(index), reason=reason)
            self._rejections.accept(index - counted)
            counted = index + 1
            if not isinstance(given.records[index], TombstoneError):
                self._rejections.reject(f"{given.where(index)}: {reason}")
        self._rejections.accept(end - counted)

    @property
    def has_stray_labels(self) -> bool:
        """Whether any label has come to a partition that has not had its record."""
        partitions = [held.partition for held in self.owned.values()]
        return any(p.main.join.ledger.queues[Role.EARLY] or p.counts["unmatched"] for p in partitions)

    def check_labels(self) -> None:
        """Warn if records have come but no label has, which is usually a misspelt target."""
        partitions = [held.partition for held in self.owned.values()]
        if any(p.counts["accepted"] for p in partitions) and not any(p.schema.saved.has_label for p in partitions):
            self.config.notices.say(f"no record has had the label {self._settings.target[0]!r} yet; is --target right?")

    def check_ending(self, keeps_rejected: bool = False) -> None:
        """At the end of the input, however short, stop if most of its records or of its labels were lost."""
        self.check_labels()
        for held in self.owned.values():
            held.partition.setup_warnings.check()
        if not keeps_rejected:
            self._rejections.check_run()
        labels = sum((held.labels_since_restore() for held in self.owned.values()), Counter[str]())
        if self._settings.label_default is not None and labels["defaulted"]:
            if (lost := labels["late"] + labels["unmatched"]) > max(labels["matched"], _FEW_LABELS):
                problem = "came after their records had taken --label-default"
                advice = "Put each label where it came among the records, or lengthen --label-timeout"
                if not labels["matched"] + labels["late"]:
                    problem, advice = f"have an id that no record has, or {problem}", f"Compare the ids. {advice}"
                raise DriftdError(f"{lost} of {lost + labels['matched']} labels {problem}. {advice}")
        elif labels["unmatched"] and not labels["predicted"]:
            self.config.notices.say("every record was taken for a late label, since it has only an --id and a label")
        elif labels["unmatched"] > max(labels["matched"], _FEW_LABELS):
            self.config.notices.say(f"{labels['unmatched']} labels have met no record with their id; compare the ids")

    @property
    def crowded(self) -> bool:
        """Whether it is time to checkpoint and `evict`."""
        return sum(held.keys for held in self.owned.values()) > self._settings.max_keys

    def changes(self) -> Writes:
        return {number: changes for number, held in self.owned.items() if (changes := held.changes())}

    def committed(self, writes: Writes, seconds: float) -> None:
        keys = sum(self.owned[number].written_keys for number in writes)
        self._registry.announce("on_checkpoint", keys=keys, seconds=seconds)

    def evict(self) -> None:
        """Make room for more keys. Call it only when every change is committed."""
        self.config.notices.say(
            f"more than {self._settings.max_keys} keys: the coldest now wait in {self.store.name} (see --max-keys)"
        )
        share = 0.8 * self._settings.max_keys / sum(held.keys for held in self.owned.values())
        for held in self.owned.values():
            held.evict(int(share * held.keys))

    def summary(self) -> dict[str, Any]:
        summary = summarise(self.config, [held.partition for held in self.owned.values()])
        return summary | {"challengers": self.verdicts()} if self.config.challengers else summary

    def verdicts(self) -> dict[str, dict[str, Any]]:
        """How each challenger compares with the main model."""
        contests, found = [held for held in self.owned.values() if isinstance(held, Contested)], {}
        for name in self.config.challengers:
            found[name] = comparison.verdict([held.comparisons[name] for held in contests])
            if any(name not in held.challengers for held in contests):
                found[name]["verdict"] = "stopped"
        return found


class _Throttle:
    """Logs ten lines at once, then one every ten seconds."""

    def __init__(self, what: str) -> None:
        self._what, self._allowance, self._last, self._skipped = what, 10.0, time.monotonic(), 0

    def log(self, message: str, level: int = logging.WARNING) -> None:
        now = time.monotonic()
        self._allowance, self._last = min(self._allowance + (now - self._last) / 10, 10.0), now
        if self._allowance < 1:
            self._skipped += 1
            return
        log.log(level, "%s%s", message, f" (and {self._skipped} {self._what} not logged)" if self._skipped else "")
        self._allowance, self._skipped = self._allowance - 1, 0
