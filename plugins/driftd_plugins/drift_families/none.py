from driftd import DriftFamily


class NoDrift(DriftFamily):
    """Φ(θ) = θ: the track only reacts."""

    name = "none"
    drifts = False
