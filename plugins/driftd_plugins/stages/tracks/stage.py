"""How the tracks' state is laid out, how it grows, and what it says to people."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from driftd import Growth, Layout, Placed, Plugin, Span, Vocabulary, kernel
from driftd_plugins.stages._ensemble import Ensemble
from driftd_plugins.stages._scaling import Scaler
from driftd_plugins.stages._shared import MIX, check_state_is_by_key, lead_groups
from driftd_plugins.stages.tracks import ahead, loop
from driftd_plugins.stages.tracks.clock import Clock
from driftd_plugins.stages.tracks.key import (
    END_FAMILY,
    FIRST_FAMILY,
    WIRES,
    Features,
    Key,
    Labels,
    Lead,
    Tracks,
    Weights,
)
from driftd_plugins.stages.tracks.timeline import OUTCOMES, Requests, Timeline
from driftd_plugins.stages.tracks.values import TrackValues


class Met(msgspec.Struct, frozen=True, array_like=True):
    """The features and classes of a key, in the order in which it met them.

    Each key has its own, so that it neither pays for nor is affected by what other keys have seen.
    """

    features: tuple[tuple[str, str | None], ...] = ()
    """Each field, with the category that sets the feature if it is no number."""
    classes: tuple[Any, ...] = ()


class TrackStage(Key):
    """Moves each key's tracks to the record's time, mixes them into the first guess, and corrects them."""

    name = "tracks"
    default = True
    operation = TrackValues
    shape_type = Met
    shape_per_key = True

    def hosted(self) -> Sequence[Plugin]:
        plugins: list[Plugin] = [plugin for track in self.setup.tracks for plugin in (track.rule, *track.families)]
        check_state_is_by_key([self.setup.weighter, *plugins], self.setup)
        return [self.setup.weighter, *plugins]

    @kernel
    def must_grow(self, operation: TrackValues) -> bool:
        lacks_feature = operation.predicts() and loop.brings_feature(self, operation)
        lacks_class = operation.has_label() and not loop.read_label(self, operation.label)
        return (lacks_feature or lacks_class) and not operation.peeks()

    @kernel
    def run(self, operation: TrackValues) -> None:
        operation.given_weight = operation.weight
        loop.carry_out(self, operation)
        if len(operation.due) and operation.predicts() and not math.isnan(operation.due[0]):
            ahead.look_ahead(self, operation)

    def grow(self, operation: TrackValues, growth: Growth) -> None:
        met, vocabulary = growth.shape, growth.vocabulary
        known, present = set(met.features), vocabulary.present(operation.fields) if operation.predicts() else ()
        if new := [name for name in map(vocabulary.name, present) if name not in known]:
            grown = growth.reshape(Met((*met.features, *new), met.classes))
            # Categories, and all the features of a raw model, are used as they are.
            unscaled = (grown.category >= 0) | self.setup.raw
            grown.features.scaler.scale[unscaled] = grown.features.scaler.inverse[unscaled] = 1.0
        elif operation.predicts():  # a new class joins only afterwards, or it would leak into the prediction
            growth.predict_first()
        else:
            growth.reshape(Met(met.features, (*met.classes, vocabulary.classes[int(operation.label[0])])))

    def sizes_of(self, shape: Met) -> tuple[int, int]:
        return len(shape.classes) if self.setup.classify else self.setup.targets, len(shape.features) + 1

    def given_for(self, shape: Met, vocabulary: Vocabulary) -> Mapping[str, Any]:
        columns, categories = np.array([(-1, -1), *(vocabulary.feature(*name) for name in shape.features)]).T
        classes = list(map(vocabulary.class_code, shape.classes))
        return {"column": columns, "category": categories, "numeric": bool(categories.max() < 0), "classes": classes}

    def lay_out(self, layout: Layout, shape: tuple[int, int], vocabulary: Vocabulary) -> Placed:
        setup, (outputs, features) = self.setup, shape
        tracks, groups = range(len(setup.tracks)), lead_groups(setup)
        reactive = [t for t in tracks if setup.compares and setup.tracks[t].family_name == "none"]
        layout.set_sizes(outputs, features, tracks)
        layout.make_room(**{"most features": features, "most outputs": max(outputs, 1)})
        layout.make_room(**{"tracks and mix": [*tracks, MIX]})
        placed = layout.place("", self)
        placed.give(
            clock=layout.place("clock", Clock()),
            features=(own_features := layout.place("features", Features())),
            labels=(own_labels := layout.place("labels", Labels(), targets=setup.targets)),
        )
        own_features.give(scaler=layout.place("feature scales", Scaler()), x=np.ones(features))
        own_labels.give(scaler=layout.place("label scales", Scaler(), features=outputs))
        placed.give(
            ensemble=Ensemble().place(layout, "ensemble", setup.weighter, tracks, tracks),
            reactive=Ensemble().place(layout, "reactive", setup.weighter, reactive, reactive),
            tracks=self._place_tracks(layout, outputs, features),
            weights=layout.place("weights", Weights()),
            timeline=layout.place("timeline", Timeline()),
            requests=layout.place("requests", Requests(), outcomes=OUTCOMES if groups > 1 else 0),
            leads=[self._place_lead(layout, f"lead {group}") for group in range(1, groups)],
        )
        placed.give(
            timed=setup.timed and not setup.raw, classify=setup.classify, raw=setup.raw, weighted=setup.weighted
        )
        return placed

    def _place_lead(self, layout: Layout, name: str) -> Placed:
        tracks = range(len(self.setup.tracks))
        placed = layout.place(name, Lead(), mixed=[*tracks, MIX])
        placed.give(ensemble=Ensemble().place(layout, f"{name} ensemble", self.setup.weighter, tracks, tracks))
        return placed

    def _place_tracks(self, layout: Layout, outputs: int, features: int) -> Placed:
        tracks, count = self.setup.tracks, len(self.setup.tracks)
        placed = layout.place("tracks", Tracks(), mixed=[*range(count), MIX])
        rules: dict[int, Placed] = {}
        families: list[Placed] = []
        wiring = []
        for t, (rule, drifts, proxy) in enumerate(tracks):
            owners = [other for other in range(count) if tracks[other].rule == rule] if rule.shared else [t]
            if owners[0] == t:
                rules[t] = layout.place("rule", rule, owners=owners)
            first, start, own_rule = len(families), layout.size, rules[owners[0]]
            families += [layout.place(f"family {f}", family, owners=[t]) for f, family in enumerate(drifts)]
            plugins = (list(rules).index(owners[0]), proxy, first, len(families))
            wiring.append((*plugins, own_rule.start, own_rule.end, start, layout.size))
        placed.give(
            rules=list(rules.values()),
            families=families,
            wiring=np.reshape(wiring, (count, WIRES)),
            mix_is_proxy=any(track.proxy == count for track in tracks),
            before_only=all(family.frame.before_only for family in families),
            surprise=np.full((outputs, features), np.nan),
        )
        return placed

    def set_first_values(self) -> None:
        scaler = self.features.scaler
        scaler.center[0] = 1.0  # the intercept's feature
        scaler.scale[0] = scaler.inverse[0] = float(self.setup.raw)

    def follow_history(self, ids_since: float) -> None:
        if self.setup.timed:
            self.timeline.history_end = min(self.clock.time, ids_since)

    def describe(self) -> Mapping[str, Any]:
        pace, theta, weights = float(self.clock.pace) or 1.0, self.tracks.theta[:-1], self.ensemble.weights.copy()
        moved, scaler, span = (
            theta.copy(),
            self.features.scaler,
            Span(self.clock.time, self.clock.time + pace, pace, pace),
        )
        with np.errstate(all="ignore"):
            for track in np.flatnonzero(weights > 1e-3):  # the others are not worth interpreting
                first, end = self.tracks.wiring[track, [FIRST_FAMILY, END_FAMILY]]
                for family in self.tracks.families[first:end]:
                    try:
                        family.move(moved[track], span)
                    except Exception:  # compiled, math.exp overflows to infinity and so on; here it raises
                        moved[track] = np.nan
            parameters, drift = (np.tensordot(weights, np.nan_to_num(part), 1) for part in (theta, moved - theta))
            standard = np.column_stack([drift @ scaler.center, (drift * scaler.scale)[:, 1:]])
            speed = np.linalg.norm(
                standard / np.where(self.labels.scaler.scale > 0, self.labels.scaler.scale, 1)[:, None]
            )
        return {
            "labels": int(self.clock.labels),
            "classes": self.classes.tolist(),
            "features": list(zip(self.column[1:].tolist(), self.category[1:].tolist(), strict=True)),
            "parameters": parameters,
            "drift": drift,
            "scales": np.concatenate([[1.0], scaler.scale[1:]]),
            "pace": pace,
            "speed": float(speed),
            "weights": weights,
            "error": float(self.tracks.running_loss[-1] if self.setup.classify else self.labels.noise.mean()),
        }
