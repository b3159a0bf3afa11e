"""``streamdet sink``."""

from contextlib import closing

from streamdet.cli.options import OutputFlags
from streamdet.cli.streaming import open_session
from streamdet.flow.inputs import Input
from streamdet.flow.stages import Stage
from streamdet.sinks.base import Feed
from streamdet.sources.zeromq_records import RecordSource
from streamdet.stream import InputError, StreamInfo


def sink(endpoint: str, /, *, output: OutputFlags = OutputFlags()) -> None:
    """Receive the records that `detect --to ENDPOINT` sends, until its stream ends.

    Parameters
    ----------
    endpoint
        The detector's tcp:// or ipc:// endpoint.
    """
    with open_session(output, "events") as session:
        if any(destination.wants != "events" for destination in session.sinks):
            raise InputError("a sink receives no samples: give that --to to `detect` instead")
        with closing(RecordSource(endpoint)) as records:
            feed = Feed(info=StreamInfo(), name=endpoint)
            session.run(Input(records, feed, unread=records.unread), Stage(feed.info))
