"""The default model beside the best peer on the public streams, which must be in ../shared/streams."""

import logging

import numpy as np

from support.streams import baselines, error_of


def accuracy(folder):
    logging.getLogger("driftd").setLevel(logging.ERROR)  # drift alarms would break up the table
    print("| Stream | Delay | `auto` | `light` | Best peer | Its error | `auto` / best peer |")
    ratios = {}
    for row in baselines():
        stream, peer = row["file"].removesuffix(".csv"), float(row["baseline"])
        auto, light = (error_of(model, row) for model in ("auto", "light"))
        ratios[stream, row["delay"]] = auto / peer
        cells = (
            stream,
            row["delay"],
            f"{auto:.4g}",
            f"{light:.4g}",
            row["best_peer"],
            f"{peer:.4g}",
            f"{auto / peer:.2f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"geometric mean: {np.exp(np.log(list(ratios.values())).mean()):.3f} (target 0.84)")
