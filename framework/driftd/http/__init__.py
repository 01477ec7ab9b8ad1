"""HTTP: the predictions of `driftd serve`, and a worker's metrics, probes and page."""
