import logging
import sys

import click

from driftd.cli.console import configure_logging, stop_signal

_MEAN_ABSOLUTE_NORMAL = 0.798
"""The mean of |x| for a standard normal x, which is √(2/π)."""
_NEXT = """
Next:
  driftd replay FILE.csv --target COLUMN --report report.html     try it on your own data
  driftd consume --topic TOPIC --output-topic predictions          run it on Kafka
  driftd plugins new drift-family NAME                             teach it a kind of drift"""


@click.command()
@click.option("--seconds", type=click.FloatRange(0), default=15.0, show_default=True, help="How long the stream lasts.")
def demo(seconds: float) -> None:
    """Watch anticipating beat reacting, on a broker of its own."""
    from driftd.cli.demo_run import SCENARIO, Race, run
    from driftd.cli.demo_view import showing
    from driftd.http.probes import serving
    from driftd.monitoring.live import LivePage
    from driftd.monitoring.status import Status

    print(
        f"{SCENARIO.keys} machines report to an embedded Kafka broker. Their behaviour keeps turning, and each label\n"
        f"comes {SCENARIO.label_delay} records late. A real `driftd consume` learns one model for each machine.\n",
        flush=True,
    )
    race = Race()
    configure_logging("text", level=logging.WARNING)
    status = Status("auto")
    with stop_signal() as stop, serving(status, "127.0.0.1", 0, LivePage("The demo", None)):
        print(f"While it runs, its page is at {status.address}/\n", flush=True)
        with showing(race, live=sys.stdout.isatty()):
            summary = run(race, status, seconds, stop)
    if race.errors:
        auto, reactive = race.overall()
        print(
            f"\nOver {summary['learned']:,} labels, "
            f"the mean absolute error was {reactive:.2f} reacting and {auto:.2f} anticipating:"
        )
        print(f"{1 - auto / reactive:.0%} lower, where noise alone costs {_MEAN_ABSOLUTE_NORMAL * SCENARIO.noise:.2f}.")
    print(_NEXT)
