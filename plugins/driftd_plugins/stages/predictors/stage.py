"""How the state of the feature maps and predictors is laid out, how it grows, and what it says to people."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from driftd import Growth, Layout, Operations, Placed, Plugin, Vocabulary, kernel
from driftd_plugins.stages._ensemble import Ensemble
from driftd_plugins.stages._scaling import Scaler
from driftd_plugins.stages._shared import FIRST_GUESS, MIX, check_state_is_by_key, lead_groups
from driftd_plugins.stages.predictors import finish, prepare, resting
from driftd_plugins.stages.predictors.frames import AGES, Errors, Member, Pool, Rest, Scales, Source, Stack, StackValues
from driftd_plugins.stages.predictors.python_pass import consult_all
from driftd_plugins.stages.predictors.schema import CATEGORY, RECORD, SCALED, Schema

_FIRST_WEIGHT = 0.9
"""The weight with which the first guess starts."""


class PredictorStage(Stack):
    """Has feature maps make inputs, has predictors learn from those, and mixes them with the first guess."""

    name = "predictors"
    default = True
    operation = StackValues
    shape_type = Schema

    def is_needed(self) -> bool:
        return bool(self.setup.predictors)

    def hosted(self) -> Sequence[Plugin]:
        """A predictor in plain Python is left to `run_batch`, so that it slows only itself."""
        setup = self.setup
        check_state_is_by_key([setup.final_weighter], setup)
        compiled = (part.plugin for part in setup.predictors if part.plugin.is_compilable())
        return [setup.final_weighter, *(part.plugin for part in setup.feature_maps), *compiled]

    @kernel
    def run(self, operation: StackValues) -> None:
        prepare.prepare(self, operation)

    def run_batch(self, operations: Operations) -> None:
        for place in self.in_python.tolist():
            if failure := consult_all(self, operations, place):
                id_ = self.setup.predictors[place].id
                message = f"predictor {id_} raised {failure}; the mix goes on without it whenever that happens"
                self.setup.warn(message, f"fault of {id_}")

    @kernel
    def finish(self, operation: StackValues) -> None:
        finish.finish(self, operation)

    @kernel
    def must_grow(self, operation: StackValues) -> bool:
        """At the end of an epoch nothing grows, but `finish` must first decide which predictors rest in the next."""
        rest = self.pool.rest
        if rest.begun % resting.EPOCH == 0 and rest.begun > rest.finished:
            return True
        if operation.peeks():
            return False
        brings_class = prepare.brings_guessed_class(self, operation) or prepare.brings_class(self, operation)
        return brings_class or prepare.brings_field(self, operation)

    def grow(self, operation: StackValues, growth: Growth) -> None:
        schema, vocabulary = growth.shape, growth.vocabulary
        if operation.peeks():
            return
        if prepare.brings_field(self, operation):
            fields = map(vocabulary.field, self.unmet[~np.isnan(operation.fields[self.unmet])].tolist())
            growth.reshape(schema.grown(self.setup, fields=sorted(fields, key=lambda f: (f[0].casefold(), f[0]))))
        elif prepare.brings_guessed_class(self, operation):
            codes = np.flatnonzero((self.output_of < 0) & ~np.isnan(operation.probabilities))
            growth.reshape(schema.grown(self.setup, classes=sorted((vocabulary.classes[c] for c in codes), key=str)))
        elif prepare.brings_class(self, operation) and operation.predicts():
            growth.predict_first()  # a new class joins only afterwards, or it would leak into the prediction
        elif prepare.brings_class(self, operation):
            growth.reshape(schema.grown(self.setup, classes=[vocabulary.classes[int(operation.label[0])]]))

    def resumed(self, shape: Schema, former_ids: Mapping[str, str]) -> Schema:
        ids = (part.id for part in self.setup.predictors)
        taken = {id_: shape.taken[former_ids[id_]] for id_ in ids if former_ids.get(id_) in shape.taken}
        return Schema(shape.fields, shape.classes, shape.inputs, taken).grown(self.setup)

    def lay_out(self, layout: Layout, shape: Schema, vocabulary: Vocabulary) -> Placed:
        setup, outputs = self.setup, shape.stream(self.setup).outputs
        experts = [FIRST_GUESS, *(part.number for part in setup.predictors)]
        layout.set_sizes(outputs, len(shape.fields), experts)
        layout.make_room(**{"all fields": len(shape.fields), "all inputs": len(shape.inputs)})
        layout.make_room(**{"all outputs": max(outputs, 1)})
        layout.make_room(**{"experts and mix": [*experts, MIX]})

        def ensembles(count: int, shared: bool) -> list[Placed]:
            weighter, members = setup.final_weighter, range(len(experts))
            made = ((f"ensemble {n}", Ensemble(_FIRST_WEIGHT)) for n in range(count))
            return [ensemble.place(layout, name, weighter, experts, members, shared) for name, ensemble in made]

        placed, pool = layout.place("", self), layout.place("pool", Pool(), shared=True)
        pool.give(
            scales=self._place_scales(layout, outputs, shared=True),
            errors=layout.place("errors", Errors(), shared=True),
            ensembles=ensembles(AGES, shared=True),
            rest=layout.place("rest", Rest(), shared=True),
        )
        places = {name: place for place, name in enumerate(shape.inputs)}
        placed.give(
            pool=pool,
            scales=self._place_scales(layout, outputs, shared=False),
            errors=[layout.place(f"errors {group}", Errors()) for group in range(lead_groups(setup))],
            ensembles=ensembles(lead_groups(setup), shared=False),
            sources=self._place_sources(layout, shape, places),
            members=self._place_members(layout, shape, places, vocabulary.most_entries > 0),
            in_python=[place for place, part in enumerate(setup.predictors) if not layout.is_compiled(part.plugin)],
            classify=setup.classify,
            has_tracks=bool(setup.tracks),
            keeps_sign=setup.keeps_sign,
            baseline=next((j for j, field in enumerate(shape.fields) if field == (setup.baseline, False)), -1),
            positive=next((o for o, label in enumerate(shape.classes) if setup.is_positive(label)), -1),
            categorical=[categorical for _, categorical in shape.fields],
            scaled_place=[places.get(SCALED + name, -1) for name, _ in shape.fields],
            raw_place=[places.get((CATEGORY if kind else RECORD) + name, -1) for name, kind in shape.fields],
        )
        codes = [vocabulary.class_code(label) for label in shape.classes]
        columns = {vocabulary.field(column): column for column in range(vocabulary.width)}
        output_of = np.full(len(vocabulary.classes), -1)
        output_of[codes] = range(len(codes))
        placed.give(column=[columns.pop(field) for field in shape.fields], unmet=list(columns.values()))
        placed.give(class_code=codes, output_of=output_of)
        return placed

    def _place_scales(self, layout: Layout, outputs: int, shared: bool) -> Placed:
        placed, labels = layout.place("scales", Scales(), shared=shared), 0 if self.setup.classify else outputs
        placed.give(
            of_fields=layout.place("field scales", Scaler(), shared=shared),
            of_labels=layout.place("label scales", Scaler(), shared=shared, features=labels),
        )
        return placed

    def _place_sources(self, layout: Layout, shape: Schema, places: Mapping[str, int]) -> list[Placed]:
        sources, categorical = [], sum(kind for _, kind in shape.fields)
        for part, names in zip(self.setup.feature_maps, shape.made(self.setup), strict=True):
            sources.append(layout.place("source", Source(), features=len(names)))
            feature_map = layout.place("feature map", part.plugin, owners=[part.number], categorical_fields=categorical)
            sources[-1].give(map=feature_map, places=[places[name] for name in names])
        return sources

    def _place_members(
        self, layout: Layout, shape: Schema, places: Mapping[str, int], has_entries: bool
    ) -> list[Placed]:
        members = []
        for part in self.setup.predictors:
            names = shape.taken[part.id]
            members.append(layout.place("member", Member(), features=len(names)))
            predictor = layout.place(
                "predictor", part.plugin, owners=[part.number], features=len(names), has_entries=has_entries
            )
            predictor.frame.input_names = names
            members[-1].give(predictor=predictor, places=[places[name] for name in names])
            members[-1].give(in_python=not layout.is_compiled(part.plugin), reads_entries=part.plugin.reads_entries)
        return members

    def describe(self) -> Mapping[str, Any]:
        experts = ["first guess", *(part.id for part in self.setup.predictors)]
        weights = finish.ensemble_for(self, self.scales.labels, 0).weights.tolist()
        return {
            "final mix": dict(zip(experts, weights, strict=True)),
            "cycles": sorted({float(f"{period:.9g}") for source in self.sources for period in source.map.cycles()}),
        }

    def faults(self) -> Mapping[str, int]:
        return {part.id: int(n) for part, n in zip(self.setup.predictors, self.pool.faults[1:].tolist(), strict=True)}
