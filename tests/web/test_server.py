"""Who is answered, and what a browser can and cannot do to the detector."""

import json
import logging
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import psutil
import pytest
from support.chain import LOOK, PATIENCE_S, command, detections_in, free_port, write_capture

from streamdet.web import journal as journals
from streamdet.web.messages import Scores
from streamdet.web.server import MOST_CONNECTIONS, serve


@pytest.fixture
def site():
    port = free_port()
    with serve(str(port)) as journal:
        yield port, journal


def ask(port, path="/update", method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as link:
        link.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
        response = link.getresponse()
        return response.status, response.read()


def post(journal, numbers):
    for number in numbers:
        journal.post(lambda n=number: Scores(part=0, start=n, stop=n + 1, peak=0, marks=[]))


def test_it_listens_on_loopback_only(site):
    links = psutil.Process().net_connections()
    assert {link.laddr.ip for link in links if link.laddr.port == site[0]} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000"}, 200),  # through an SSH tunnel
        ({"Host": "[::1]:9000"}, 200),
        ({"Sec_Fetch_Site": "same-origin"}, 200),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 200),  # a link
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "script"}, 403),
        ({"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "iframe"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
    ],
)
def test_other_sites_are_refused(site, headers, status):
    assert [ask(site[0], path, **headers)[0] for path in ("/", "/update")] == [status] * 2


def test_bad_requests_get_an_error_and_leave_no_message(site, caplog):
    port = site[0]
    assert ask(port, "/../server.py")[0] == ask(port, "/nothing.js")[0] == 404
    assert ask(port, "/update?seen=x")[0] == 400
    assert ask(port, method="DELETE")[0] == 405
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_page_gets_each_message_once_and_all_of_a_new_run(site):
    port, journal = site

    def starts(query):
        update = json.loads(ask(port, f"/update?{query}")[1])
        return update, [message["start"] for message in update["messages"]]

    post(journal, range(3))
    first, seen = starts("")
    post(journal, range(3, 5))
    assert seen == [0, 1, 2]
    assert starts(f"run={first['run']}&seen={first['seen']}")[1] == [3, 4]
    assert starts("run=earlier&seen=1000")[1] == [0, 1, 2, 3, 4]


def test_only_the_latest_messages_are_kept():
    journal = journals.Journal()
    post(journal, range(10_000))
    assert len(json.loads(journal.update("", 0))["messages"]) == journals.MOST_WAITING
    for _ in range(20):
        post(journal, range(300))
        journal.catch_up()
    assert len(json.loads(journal.update("", 0))["messages"]) == journals.MOST_MESSAGES


def test_browsers_that_never_read_neither_pile_up_nor_hold_up_others(site):
    port, journal = site
    post(journal, range(300))
    with ExitStack() as stack:
        for _ in range(2 * MOST_CONNECTIONS):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            link.sendall(b"GET /update HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert ask(port)[0] == 200
        held = [link for link in psutil.Process().net_connections() if link.laddr.port == port]
        assert len([link for link in held if link.raddr]) <= MOST_CONNECTIONS


def test_a_busy_port_or_a_bad_address_is_one_line_and_nothing_is_written(site, tmp_path, capsys):
    for address, words in ((site[0], "is in use"), ("http", "give a port"), (70000, "give a port")):
        assert command("detect", "sim:", *LOOK, "--web", address, "--to", tmp_path / "a.csv") == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert words in line and "--web" in line
    assert not list(tmp_path.iterdir())


def test_the_page_changes_no_record(tmp_path):
    write_capture(tmp_path / "a.cf32")
    plain = detections_in(tmp_path / "a.cf32", "--rate", "1M")
    assert plain and detections_in(tmp_path / "a.cf32", "--rate", "1M", "--web", 0) == plain
