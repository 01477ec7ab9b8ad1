import math

from driftd import Array, Feedback, Scalar, kernel
from driftd_plugins._checks import require
from driftd_plugins.weighters.fixed_share import FixedShare, share_out

_TELLING = 3.0
"""A label counts in full if the experts' losses differ from the mix's by 1 / this, on average."""
_REPEATING = 8.0
"""A delay counts in full if its labels tell at least 1 / this, on average."""


class SettlingShare(FixedShare):
    """Fixed Share whose rate starts at ``first`` and falls as 1 / √labels, until it reaches ``rate``.

    That is the usual schedule of exponentiated gradient: a young key soon finds its best experts, and an old one
    blends them steadily. It starts to fall after ``patience`` labels.

    A label on which the experts hardly differ counts for less, and shares out less. Otherwise the many noes of a
    rare event would even out the weights between one yes and the next.
    """

    name = "settling-share"
    rate: float = 0.1
    share: float = 5e-4
    first: float = 1.0
    patience: float = 30.0

    labels = Scalar()
    """The labels so far, each counted by how much it told."""
    lately = Scalar(1.0)
    usually = Scalar()
    """How much the labels have told, on average: within one delay, and within many."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.rate <= self.first <= 10 and self.patience > 0, "first must be in [rate, 10], and patience positive"
        )

    @kernel
    def update(self, weights: Array, feedback: Feedback) -> None:
        news = news_in(feedback)
        # Late labels repeat the same news, so it takes more of them to settle. Those that tell nothing repeat nothing.
        self.lately += (news - self.lately) / (1 + feedback.delay)
        self.usually += (news - self.usually) / (1 + 64 * feedback.delay)
        delay = feedback.delay * min(_REPEATING * max(self.lately, self.usually), 1.0)
        self.labels += news / math.sqrt(1 + delay)
        rate = max(self.first * math.sqrt(self.patience / max(self.labels, self.patience)), self.rate)
        share_out(weights, Feedback(feedback.losses, feedback.mix_loss, delay), rate, self.share * news)


@kernel
def news_in(feedback: Feedback) -> float:
    """How much a label tells of the experts, from 0 to 1."""
    news = 0.0
    for loss in feedback.losses:
        news += _TELLING * abs(loss - feedback.mix_loss) / len(feedback.losses)
    return min(news, 1.0)
