"""What the built-in stages agree on."""

from driftd import DriftdError, Plugin, Setup, Verdict

NEWS, OLD, IN_HISTORY, ECHO = map(int, Verdict)
LEADS = 7
"""Leads fall into so many groups. The first is the furthest that a key is asked for, and each next one is half."""
MIX, FIRST_GUESS = -2, -3
"""What stands for these among the numbers of parts."""


def lead_groups(setup: Setup) -> int:
    return LEADS if setup.mixed_leads and not setup.raw else 1


def check_state_is_by_key(plugins: list[Plugin], setup: Setup) -> None:
    for plugin in plugins:
        if plugin.has_state("partition"):
            raise DriftdError(
                f"{setup.blame(type(plugin))}: only stages, feature maps and predictors have shared state"
            )
