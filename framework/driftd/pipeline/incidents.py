"""From flags and drift alarms to alerts. Keys that go wrong together make one incident."""

import hashlib
import math
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.plugin import Array
from driftd.pipeline.config import Config
from driftd.pipeline.trainer import Results
from driftd.records.calendars import iso_time

Alert = dict[str, Any]

_TOGETHER, _BEYOND_CHANCE = 5, 0.005
"""So many keys are one incident, if they are also this share of the labels that came with them."""
_LONGEST_HOLD, _HOLD_RECORDS = 60.0, 100.0
"""How long a flag waits for those of other keys: in seconds or, without ``--time``, in records."""
_MOST_OPEN, _MOST_LISTED, _MOST_KEPT = 10_000, 1000, 100


class Incident(msgspec.Struct):
    opening: Alert
    keys: set[str]
    """Those that have yet to calm down."""


class SavedIncidents(msgspec.Struct):
    """All that a checkpoint keeps of the incidents."""

    open: dict[str, Incident] = {}
    """By id, oldest first."""
    latest: list[Alert] = []
    held: list[Alert] = []
    held_until: float = math.inf
    held_among: int = 0
    time: float | None = None
    count: int = 0
    usual_count: int = 0
    """The labels that have come at the latest time, and at the one before. When as many have, the flags go out."""


class Incidents:
    """Groups a partition's anomaly flags into incidents, which it opens, closes and counts."""

    def __init__(self, config: Config, partition: int, counts: Counter[str], saved: SavedIncidents) -> None:
        self._config, self._settings, self._partition, self._counts = config, config.settings, partition, counts
        self.saved = saved
        self._id_of = {key: id_ for id_, incident in saved.open.items() for key in incident.keys}

    def process(self, results: Results, names: list[str], first: int) -> list[tuple[int, Alert]]:
        """``names`` are the keys by slot. ``first`` records came before the batch."""
        values, state, found = results.outputs.values, self.saved, list[tuple[int, Alert]]()
        operations = np.flatnonzero(~np.isnan(values["anomaly_score"]))
        times = values["moment"] if self._settings.time else first + results.outputs.rows
        signs = values["anomaly_flag"] - values["anomaly_over"]
        for i, time, sign in zip(
            operations.tolist(), times[operations].tolist(), signs[operations].tolist(), strict=True
        ):
            alerts: list[Alert] = []
            if time != state.time:
                state.time, state.count, state.usual_count = time, 0, state.count
                if state.held and not state.held_until - 2 * _HOLD_RECORDS <= time <= state.held_until:
                    alerts += self.release()
            state.count += 1
            if sign > 0:
                self._hold(self._flag(results, names, i, time), time, float(values["pace"][i]))
            elif sign < 0:
                alerts += self.release() if any(f["key"] == names[results.outputs.slots[i]] for f in state.held) else []
                alerts += self._calm(names[results.outputs.slots[i]], self._when(results, i, time))
            if state.held:
                state.held_among += 1
                if not self._settings.key or state.count == state.usual_count > 1:
                    alerts += self.release()
            found += ((int(results.outputs.rows[i]), alert) for alert in alerts)
        return found

    def _hold_for(self, pace: float) -> float:
        return min(pace / 2, _LONGEST_HOLD) if self._settings.time else _HOLD_RECORDS

    def _hold(self, flag: Alert, time: float, pace: float) -> None:
        self._counts["flags"] += 1
        if not self.saved.held:
            self.saved.held_until, self.saved.held_among = time + self._hold_for(pace), 0
        self.saved.held.append(flag)

    def _when(self, results: Results, i: int, time: float) -> str | int:
        offsets = results.schedule.offsets
        return iso_time(time, 0 if offsets is None else int(offsets[i]), None) if self._settings.time else int(time) + 1

    def _flag(self, results: Results, names: list[str], i: int, time: float) -> Alert:
        values: dict[str, Array] = {name: cells[i] for name, cells in results.outputs.values.items()}
        target, detector = int(values["anomaly_target"]), self._config.detectors[int(values["anomaly_detector"])]
        key, seen, expected = (
            names[results.outputs.slots[i]],
            float(values["label"][target]),
            float(values["expected"][target]),
        )
        subject = (self._settings.target[target] if self._settings.needs_target else "the count") + (
            f" of {key}" if key else ""
        )
        return {
            "key": key or None,
            "time": self._when(results, i, time),
            "seen": seen,
            "expected": expected,
            "score": float(values["anomaly_score"]),
            "detector": detector.name,
            "why": f"{subject} was {seen:.4g} where {expected:.4g} was expected: {detector.reason}.",
        }

    def release(self) -> list[Alert]:
        """Open the incidents of the flags that have been held."""
        state, alerts = self.saved, []
        flags, state.held, state.held_until = state.held, [], math.inf
        are_one = len(flags) >= max(_TOGETHER, _BEYOND_CHANCE * state.held_among)
        for group in [flags] if are_one else [[flag] for flag in flags]:
            worst, keys = max(group, key=lambda flag: flag["score"]), [flag["key"] or "" for flag in group]
            self._counts["incidents"] += 1
            opening = {
                "id": alert_id(self._partition, self._counts["incidents"], worst["key"], worst["time"]),
                "kind": "anomaly",
                "status": "open",
                **worst,
            }
            if are_one:
                why = f"{len(keys)} keys went wrong together. The worst: {worst['why']}"
                opening |= {"keys": keys[:_MOST_LISTED], "why": why}
            for key in keys:  # an earlier event of the key may not have ended
                alerts += self._calm(key, worst["time"])
            state.open[opening["id"]] = Incident(opening, set(keys))
            self._id_of |= dict.fromkeys(keys, opening["id"])
            state.latest = [*state.latest[1 - _MOST_KEPT :], opening]
            alerts.append(opening)
            if len(state.open) > _MOST_OPEN:
                alerts.append(self._close(next(iter(state.open)), worst["time"], "too many others have opened since"))
        return alerts

    def _calm(self, key: str, when: str | int) -> list[Alert]:
        if (id_ := self._id_of.pop(key, None)) is None:
            return []
        (keys := self.saved.open[id_].keys).discard(key)
        return [] if keys else [self._close(id_, when, "the values are ordinary again, or have become the new normal")]

    def _close(self, id_: str, when: str | int, why: str) -> Alert:
        incident = self.saved.open.pop(id_)
        for key in incident.keys:
            del self._id_of[key]
        closing = incident.opening | {"status": "closed", "closed": when}
        self.saved.latest = [closing if alert["id"] == id_ else alert for alert in self.saved.latest]
        return closing | {"time": when, "opened": incident.opening["time"], "why": f"It is over: {why}."}


def alert_id(*identity: object) -> str:
    """The same whenever the same records are processed again."""
    return hashlib.blake2b(msgspec.json.encode(identity), digest_size=8).hexdigest()
