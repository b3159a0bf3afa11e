"""Unmodified GNU Radio blocks at the far end of a link. Run by the system's Python.

The argument is JSON: {"send": {...}, "receive": {...}, "messages": {...}}, each part optional.
What was received is printed as JSON, and the samples are saved to a file.
"""

import json
import sys
import time

import numpy as np
import pmt
from gnuradio import blocks, gr, zeromq


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "nothing more arrives"
        time.sleep(0.01)


def sender(endpoint, path, tags, pattern="pub", key="", channels=1, stamps=()):
    announced = {
        "rx_rate": pmt.from_double(1e6),
        "rx_freq": pmt.from_double(433e6),
        "rx_time": pmt.make_tuple(pmt.from_uint64(1_700_000_000), pmt.from_double(0.25)),
    }
    marks = [gr.python_to_tag((0, pmt.intern(k), v, pmt.PMT_F)) for k, v in announced.items()]
    for index, fraction in stamps:
        time_now = pmt.make_tuple(pmt.from_uint64(1_700_000_000), pmt.from_double(fraction))
        marks.append(gr.python_to_tag((index, pmt.intern("rx_time"), time_now, pmt.PMT_F)))
    source = blocks.vector_source_c(np.fromfile(path, np.complex64), False, channels, marks)
    if pattern == "push":
        return source, zeromq.push_sink(8, channels, endpoint, 100, tags)
    return source, zeromq.pub_sink(8, channels, endpoint, 100, tags, -1, key)


def receiver(endpoint, tags, pattern="pub", key="", channels=1, **_):
    if pattern == "push":
        source = zeromq.pull_source(8, channels, endpoint, 100, tags)
    else:
        source = zeromq.sub_source(8, channels, endpoint, 100, tags, -1, key)
    return source, blocks.vector_sink_c(channels)


def plain(value):
    if pmt.is_pdu(value):
        return plain(pmt.car(value)) | {
            "samples": pmt.to_python(pmt.cdr(value)).view("f4").tolist()
        }
    return pmt.to_python(value)


def main(send=None, receive=None, messages=None):
    listening, sending, heard = gr.top_block(), gr.top_block(), {}
    if receive:
        source, kept = receiver(**receive)
        listening.connect(source, kept)
    if messages:
        kind = zeromq.pull_msg_source if messages["pattern"] == "push" else zeromq.sub_msg_source
        inbox, store = kind(messages["endpoint"], 100, messages["bind"]), blocks.message_debug()
        listening.msg_connect(inbox, "out", store, "store")
    listening.start()
    if send:
        played, outlet = sender(**send)
        sending.connect(played, outlet)
        # PUB discards until it has a subscriber, and cannot tell when that is.
        sys.stdin.readline()
        sending.start()
        if not receive:
            sys.stdin.readline()  # the test says when it has heard enough
    if receive:
        wait_for(lambda: len(kept.data()) >= receive["count"])
        np.array(kept.data(), np.complex64).tofile(receive["path"])
        heard["tags"] = [(t.offset, plain(t.key), plain(t.value)) for t in kept.tags()]
    if messages:
        wait_for(lambda: store.num_messages() >= messages["count"])
        heard["messages"] = [plain(store.get_message(n)) for n in range(store.num_messages())]
    print(json.dumps(heard), flush=True)
    for flowgraph in (listening, sending):
        flowgraph.stop()
        flowgraph.wait()


main(**json.loads(sys.argv[1]))
