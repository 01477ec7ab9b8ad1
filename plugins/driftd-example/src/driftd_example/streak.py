from driftd import Operation, Reads, Scalar, Stage, Value, kernel


class StreakValues(Operation):
    prediction = Reads("targets")
    streak = Value(output="streak")
    predicted = Value(kept=True)


class Streak(Stage):
    """Says how many of a key's labels in a row have been above their predictions."""

    name = "streak"
    tasks = ("regression",)
    operation = StreakValues
    above = Scalar()

    @kernel
    def run(self, operation: StreakValues) -> None:
        if operation.predicts():
            operation.streak, operation.predicted = self.above, operation.prediction[0]
        if operation.learns():
            self.above = self.above + 1 if operation.label[0] > operation.predicted else 0
