"""Orders an hour for each zone, in Quix Streams. Run as: quix.py BROKERS TOPIC OUT COUNT."""

import sys
from datetime import timedelta

from quixstreams import Application
from quixstreams.dataframe.windows import Count

brokers, source, target, count = sys.argv[1:]
app = Application(broker_address=brokers, consumer_group=target, auto_offset_reset="earliest", state_dir=target)
orders = app.dataframe(app.topic(source, timestamp_extractor=lambda value, *_: int(1000 * value["ts"])))
left = int(count)


def stop_at_the_end(value):
    global left
    left -= 1
    if not left:
        app.stop()


hourly = orders.update(stop_at_the_end).tumbling_window(timedelta(hours=1), grace_ms=timedelta(minutes=5))
hourly.agg(count=Count()).final().to_topic(app.topic(target))
app.run()
