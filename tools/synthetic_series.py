"""Seeded synthetic series, with the habits of measurements, traffic and sales. No outside data goes into them."""

import numpy as np
from scipy.signal import lfilter

DAY, WEEK, YEAR = 86400.0, 7 * 86400.0, 365.2425 * 86400.0


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def shocks(rng, count):
    kind = rng.random()
    if kind < 0.5:
        return rng.normal(size=count)
    if kind < 0.85:
        return rng.standard_t(rng.uniform(2.5, 8), count) / 1.3
    skewed = rng.exponential(size=count) ** rng.uniform(1, 1.8)
    return rng.choice([1, 1, 1, -1]) * (skewed - skewed.mean()) / skewed.std()


def wandering(rng, count, life, smooth=0.0, noise=None):
    """A stationary process of unit variance that forgets over ``life`` steps, and is smooth over ``smooth``."""
    keep = np.exp(-1 / life)
    noise = rng.normal(size=count) if noise is None else noise
    values = lfilter([np.sqrt(1 - keep**2)], [1, -keep], noise, zi=[keep * rng.normal()])[0]
    if smooth:
        keep = np.exp(-1 / smooth)
        values = lfilter([1 - keep], [1, -keep], values, zi=[keep * values[0]])[0]
    return values


def shape(rng, turns, steps):
    """One cycle's profile, with unit variance."""
    kind, grid = rng.random(), np.arange(240) / 240
    if steps < 13 and kind < 0.6:
        profile = np.repeat(rng.normal(size=round(steps)), 240 // round(steps) + 1)
        return (profile / profile.std())[
            (np.round(turns * round(steps)) % round(steps)).astype(int) * (240 // round(steps) + 1)
        ]
    if kind < 0.75:
        decay = rng.uniform(0.7, 2.5)
        waves = (rng.normal() / k**decay * np.sin(2 * np.pi * (k * grid + rng.random())) for k in range(1, 9))
        profile = sum(waves)
    elif kind < 0.9:
        peaks = (np.cos(2 * np.pi * (grid - rng.random())) - 1 for _ in range(rng.integers(1, 4)))
        profile = sum(rng.random() * np.exp(log_uniform(rng, 2, 60) * peak) for peak in peaks)
    else:
        profile = np.tanh(
            log_uniform(rng, 2, 30) * (np.sin(2 * np.pi * (grid + rng.random())) + rng.uniform(-0.6, 0.6))
        )
    return ((profile - profile.mean()) / (profile.std() + 1e-9))[(turns % 1 * 240).astype(int) % 240]


def seasons(rng, times, step):
    count, total = len(times), np.zeros(len(times))
    weekend = ((times // DAY + 3) % 7 >= 5) | np.isin(
        times // DAY, rng.choice(times // DAY, int(count * step / YEAR * 9))
    )
    for period, chance in (DAY, 0.85), (WEEK, 0.6 if step >= DAY else 0.25), (YEAR, 0.6):
        if period < 2 * step or rng.random() > chance:
            continue
        steps, turns = period / step, times / period
        cycle = shape(rng, turns, steps)
        if period == DAY and rng.random() < 0.5:
            other = rng.random() * cycle + rng.random() * shape(rng, turns, steps) - abs(rng.normal(0, 0.7))
            cycle = np.where(weekend, other, cycle)
        if period == WEEK and step >= DAY and rng.random() < 0.5:
            cycle = 0.3 * cycle + rng.choice([-2, 2]) * (weekend - 0.3)
        if rng.random() < 0.5:
            life = steps * log_uniform(rng, 3, 60)
            cycle = cycle + rng.uniform(0, 0.6) * wandering(rng, count, life, life / 5) * shape(rng, turns, steps)
        swing = rng.uniform(0, 0.4) * wandering(rng, count, steps * log_uniform(rng, 0.5, 30), steps / 3)
        total += log_uniform(rng, 0.15, 3) * np.exp(swing) * cycle
    if rng.random() < 0.06:
        steps = log_uniform(rng, 4, 150)
        total += rng.uniform(0.3, 2) * np.sin(2 * np.pi * np.cumsum(1 + 0.2 * wandering(rng, count, steps)) / steps)
    return total


def movement(rng, count, heat):
    """Trends, slow and fast wandering, shifts that last and shocks that pass."""
    total, position = np.zeros(count), np.arange(count)
    for low, high, chance in (1, 12, 0.6), (8, 150, 0.6), (100, 5000, 0.6):
        if rng.random() < chance:
            life = log_uniform(rng, low, high)
            smooth = life * log_uniform(rng, 0.01, 0.6) * (rng.random() < 0.4)
            total += log_uniform(rng, 0.06, 1.5) * wandering(rng, count, life, smooth, heat * shocks(rng, count))
    if rng.random() < 0.35:
        slope = rng.normal() + rng.random() * wandering(rng, count, count * log_uniform(rng, 0.03, 1))
        total += np.cumsum(slope) / count * log_uniform(rng, 0.5, 25)
    for _ in range(rng.poisson(2) * (rng.random() < 0.3)):
        total += rng.normal() * log_uniform(rng, 0.3, 3) * (position >= rng.integers(count))
    for _ in range(rng.poisson(2 + count / 500) * (rng.random() < 0.35)):
        since, length = position - rng.integers(count), log_uniform(rng, 1, 30)
        passing = (since < length) if rng.random() < 0.6 else np.exp(-np.abs(since) / length)
        total += rng.normal() * log_uniform(rng, 0.5, 5) * (since >= 0) * passing
    return total


def series(rng, times, step):
    """Labels at these times, with NaN where one is missing."""
    count = len(times)
    heat = np.exp(rng.uniform(0, 0.7) * (rng.random() < 0.6) * wandering(rng, count, log_uniform(rng, 3, 300)))
    cycles = seasons(rng, times, step)
    if rng.random() < 0.3:
        heat *= np.exp(rng.uniform(0, 0.5) * cycles / (cycles.std() + 1e-9))
    signal, noise = cycles + movement(rng, count, heat), heat * shocks(rng, count)
    kind, grain = rng.random(), log_uniform(rng, 0.01, 1.5)
    if kind < 0.04:
        labels = np.cumsum(noise + 0.2 * rng.normal() * (rng.random() < 0.3)) + 500 * rng.random()
    elif kind < 0.32:
        labels = signal + grain * noise + rng.choice([0, 5, 20, 300])
    elif kind < 0.62:
        labels = signal + grain * noise
        labels = np.exp(np.clip((labels - labels.mean()) / labels.std() * log_uniform(rng, 0.05, 1.3), -8, 6))
        if rng.random() < 0.15:
            labels *= 1 + (rng.random(count) < rng.uniform(0.03, 0.3)) * rng.lognormal(0, 0.8, count)
    elif kind < 0.7:
        labels = (signal + grain * noise - signal.mean()) / (signal.std() + grain)
        labels = np.clip(labels + rng.uniform(-0.3, 1.5), 0, rng.choice([np.inf, rng.uniform(1, 3)]))
    else:
        labels = counts(rng, (signal - signal.mean()) / (signal.std() + 1e-9))
    if step <= DAY and labels.min() >= 0 and rng.random() < 0.08:
        labels = labels * ((times // DAY % 7 != rng.integers(7)) if step == DAY else (times % DAY > DAY / 3))
    if labels.min() >= 0 and rng.random() < 0.03:
        labels = np.cumsum(labels)
    if rng.random() < 0.2:
        gone = wandering(rng, count, log_uniform(rng, 0.3, 20)) > rng.uniform(0.8, 2.5)
        labels = np.where(gone, np.nan, labels)
    return labels


def counts(rng, signal):
    """Sales and arrivals, with lumps and with stretches out of stock."""
    count = len(signal)
    rate = log_uniform(rng, 0.04, 100) * np.exp(np.clip(signal * log_uniform(rng, 0.08, 1.2), -8, 5))
    dispersion = log_uniform(rng, 1, 200)
    labels = rng.poisson(rate * rng.gamma(dispersion, 1 / dispersion, count)).astype(float)
    if rng.random() < 0.12:
        labels = (rng.random(count) < log_uniform(rng, 0.03, 0.5)) * (1.0 + rng.poisson(rate + 2))
    if rng.random() < 0.25:
        labels *= wandering(rng, count, log_uniform(rng, 10, 100), 4) < rng.uniform(0.5, 1.8)
    return labels
