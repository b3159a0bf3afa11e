"""``streamdet sink``."""

from contextlib import closing

from streamdet.cli.options import OutputFlags
from streamdet.cli.streaming import open_session
from streamdet.flow.inputs import Input
from streamdet.flow.stages import Stage
from streamdet.sinks.base import Feed
from streamdet.sources.merged_records import MergedRecords
from streamdet.sources.zeromq_records import RecordSource
from streamdet.stream import InputError, StreamInfo


def sink(endpoint: list[str], /, *, output: OutputFlags = OutputFlags()) -> None:
    """Receive the records that `detect --to ENDPOINT` sends, until its stream ends.

    Parameters
    ----------
    endpoint
        The detector's tcp:// or ipc:// endpoint. With several, each record's `file` names its own.
    """
    with open_session(output, "events") as session:
        if any(destination.wants != "events" for destination in session.sinks):
            raise InputError("a sink receives no samples: give that --to to `detect` instead")
        if len(endpoint) > 1 and not all(each.takes_many for each in session.sinks):
            raise InputError("SigMF annotations are for one stream: use .jsonl or .csv for many")
        records = MergedRecords(endpoint) if len(endpoint) > 1 else RecordSource(endpoint[0])
        with closing(records):
            feed = Feed(info=StreamInfo(), name=endpoint[0])
            session.run(Input(records, feed, unread=records.unread), Stage(feed.info))
