import math

from driftd import Array, Feedback, Scalar, Scratch, State, Weighter, add_scaled, dot, kernel
from driftd_plugins._checks import require
from driftd_plugins.weighters.settling_share import news_in

_FADING_STEP = 0.98
"""The sums are faded only once so much fading is due."""
_TIE = 1e-4
"""Slopes so close are equal, so that rounding never chooses between two experts."""
_YOUTH = 6.0
"""The memory is at most the labels so far over this, since young experts improve fast. A delay lengthens it."""


class ApproximateLeader(Weighter):
    """Follow the Approximate Leader (Hazan, Agarwal & Kale, 2007): the blend that would have been best lately.

    Each label's loss is taken to be a parabola through the mix, with the slope that the experts' losses give. Their sum
    fades over ``memory`` labels, of which one that tells little counts for less. ``penalty`` pulls towards equal
    weights, and at first towards those that it was given. It needs no rate, so late labels cannot make it overshoot.
    """

    name = "approximate-leader"
    memory: float = 300.0
    curvature: float = 0.7
    penalty: float = 7.0

    slopes = State("tracks")
    products = State("tracks", "tracks")
    """The sums of each expert's loss less the mix's, and of the products of two such."""
    fading = Scalar(1.0)
    """What the sums have yet to be multiplied by."""
    leaning = State("tracks")
    """The pull towards the first weights."""
    labels = Scalar()
    lately = Scalar(1.0)
    around_news = Scalar(1.0)
    """How much the labels have told within half a delay: now, and usually at a label that tells much."""

    regrets = Scratch("tracks")

    def __post_init__(self) -> None:
        require(self.memory >= 2 and min(self.curvature, self.penalty) > 0, "memory or another option is too low")

    @kernel
    def update(self, weights: Array, feedback: Feedback) -> None:
        count, news = len(weights), news_in(feedback)
        delay = self.repeats(news, feedback.delay)
        penalty, share = self.penalty * math.sqrt(1 + delay) + delay / 2, news / self.memory / math.sqrt(1 + delay / 10)
        for i in range(count):
            self.regrets[i] = feedback.losses[i] - feedback.mix_loss
            self.slopes[i] += self.regrets[i]
            self.leaning[i] = max(self.leaning[i] * (1 - share), 1e-99) if self.labels else penalty * weights[i]
        for i in range(count):
            add_scaled(self.products[i], self.regrets, self.regrets[i])
        self.labels += 1
        self.fade(max(share, _YOUTH * news / (self.labels + 4 * _YOUTH) / (1 + feedback.delay)))
        self.trade(weights, penalty)

    @kernel
    def repeats(self, news: float, delay: float) -> float:
        """Labels that wait together repeat the same news, unless those that tell anything come far apart."""
        self.lately += (news - self.lately) / min(self.labels + 1, 1 + delay / 2)
        self.around_news += news * (self.lately - self.around_news) / min(self.labels / 8 + 1, self.memory)
        return delay * min(2 * self.around_news, 1.0) ** 2

    @kernel
    def fade(self, share: float) -> None:
        self.fading *= 1 - share
        if self.fading < _FADING_STEP:
            for i in range(len(self.slopes)):
                self.slopes[i] *= self.fading
                for j in range(len(self.slopes)):
                    self.products[i, j] = self.products[i, j] * self.fading if abs(self.products[i, j]) > 1e-99 else 0.0
            self.fading = 1.0

    @kernel
    def trade(self, weights: Array, penalty: float) -> None:
        """Move weight from the expert with the steepest loss to that with the least, as far as it pays."""
        products, giver, taker, steepest, least = self.products, 0, 0, -math.inf, math.inf
        for i in range(len(weights)):
            slope = self.slopes[i] - self.leaning[i] + penalty * weights[i] + self.curvature * dot(products[i], weights)
            if slope < least - _TIE:
                taker, least = i, slope
            if slope > steepest + _TIE and weights[i] > 0:
                giver, steepest = i, slope
        bend = products[giver, giver] + products[taker, taker] - 2 * products[giver, taker]
        moved = min((steepest - least) / (self.curvature * max(bend, 0.0) + 2 * penalty), weights[giver])
        weights[giver] -= moved
        weights[taker] += moved
