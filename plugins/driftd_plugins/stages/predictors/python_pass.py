"""The pass of a predictor that is not compiled. It does what `prepare.consult` does, a chunk at a time."""

import numpy as np

from driftd import Array, ObjectPredictor, Operations, Predictor, Queries, Query
from driftd_plugins.stages.predictors import frames as f
from driftd_plugins.stages.predictors.resting import GROWN_UP


def consult_all(stack: f.Stack, operations: Operations, place: int) -> str | None:
    """Returns the first error that the predictor raised, if any."""
    member, expert, outputs = stack.members[place], place + 1, len(stack.label)
    predictor, queries = member.predictor, _queries(stack, operations, member.places, expert)
    said, failures = np.full((len(operations), outputs), f.SILENT), []
    if isinstance(predictor, ObjectPredictor):
        _ = predictor.learner  # a model that cannot be loaded stops the run
    if type(predictor).process is not Predictor.process:
        try:
            predictor.process(said, queries)
        except Exception as error:
            said[:, :1] = np.nan
            stack.pool.faults[expert] += not any(queries.asked)
            failures.append(error)
    else:
        is_by_key = predictor.has_state("key")
        for i, query in enumerate(queries.each):
            predictor = operations.stage(i).members[place].predictor if is_by_key else predictor
            try:
                if queries.asked[i]:
                    predictor.predict(said[i], query)
            except Exception as error:
                said[i, 0] = np.nan
                failures.append(error)
            try:
                for _ in range(queries.lessons[i]):
                    predictor.learn(query, queries.labels[i])
            except Exception as error:
                stack.pool.faults[expert] += 1
                failures.append(error)
    asked = np.array(queries.asked, bool)
    operations["experts"][asked, expert, :outputs] = said[asked]
    return f"{type(failures[0]).__name__}: {failures[0]}".splitlines()[0] if failures else None


def _queries(stack: f.Stack, operations: Operations, places: np.ndarray, expert: int) -> Queries:
    count, outputs, known = len(operations), len(stack.label), operations["labels_then"]
    units, inputs = operations["units"][:, :, :outputs].copy(), operations["inputs"].take(places, axis=1)
    resting = (known >= GROWN_UP) & (stack.pool.rest.asleep[expert] > 0)
    labels: Array = 1.0 * (operations["label"] == stack.class_code) if stack.classify else operations["label"].copy()
    each = map(
        Query,
        inputs,
        *(units[:, unit] for unit in (f.GUESS, f.ERROR, f.CENTER, f.SPREAD)),
        known.tolist(),
        operations["weight"].tolist(),
        [bool(stack.classify)] * count,
        (operations["ready"] > 0).tolist(),
        [bool(stack.has_tracks)] * count,
        resting.tolist(),
        (own[own[:, 1] != 0] if len(own) else own for own in operations["entries"]),
        [np.zeros(0)] * count,
    )
    asked = (operations["asked"] > 0) & ~resting & (outputs > 0)
    return Queries(list(each), inputs, asked.tolist(), operations["lessons"].astype(int).tolist(), labels)
