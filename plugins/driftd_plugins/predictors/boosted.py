from typing import Literal

from driftd import Array, Predictor, Query, kernel
from driftd_plugins._forest import MOST_OUTPUTS, Forest
from driftd_plugins.predictors._targets import offset_of, target_of, to_prediction


class Boosted(Forest, Predictor):
    """Gradient-boosted trees that all keys share, grown again from the last ``memory`` labels as those add up.

    It corrects the first guess or, with ``anchor=center``, predicts without it. With more than 8 outputs it abstains.
    """

    name = "boosted"
    inputs: str = "*"
    width: int = 160
    anchor: Literal["guess", "center"] = "guess"

    @kernel
    def predict(self, prediction: Array, query: Query) -> None:
        if query.ready and self.forests and len(prediction) <= MOST_OUTPUTS:
            self.read_inputs(query)
            self.evaluate()
            for o in range(len(prediction)):
                prediction[o] = self.scores[o]
            to_prediction(prediction, query, self.anchor == "center")

    @kernel
    def learn(self, query: Query, label: Array) -> None:
        if not query.ready or len(label) > MOST_OUTPUTS:
            return
        self.read_inputs(query)
        place, free = self.keep(query.weight), self.anchor == "center"
        for o in range(len(label)):
            self.kept_targets[place, o] = label[o] if query.classes else target_of(label[o], query, o, free)
            self.kept_offsets[place, o] = offset_of(query, o, free) if query.classes else 0.0
        if not query.resting:
            self.grow_if_due(query.classes)

    @kernel
    def read_inputs(self, query: Query) -> None:
        self.row[:] = 0.0
        for j in range(len(query.inputs)):
            self.read(j, query.inputs[j])
