"""Against Debian's mosquitto, on loopback."""

import getpass
import json
import queue
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client
from support.chain import LOOK, command, detections_in, free_port, wait_for_socket, write_capture
from support.peers import peer_program
from support.radios import running, serving

from streamdet.sinks import mqtt
from streamdet.sinks.base import Feed
from streamdet.sinks.open import open_sink
from streamdet.stream import Gap, InputError, StreamInfo

PASSWORD = "s3cret"


class Mosquitto:
    """A broker for the user "ann", who may use only the topics under "radio"."""

    def __init__(self, folder):
        self.port, self.folder = free_port(), folder
        self.address = f"mqtt://ann:{PASSWORD}@127.0.0.1:{self.port}"
        (folder / "rights").write_text("user ann\ntopic readwrite radio/#\n")
        line = [peer_program("mosquitto_passwd"), "-c", "-b", folder / "users", "ann", PASSWORD]
        subprocess.run(line, check=True)

    @contextmanager
    def running(self, more=""):
        (settings := self.folder / "settings").write_text(
            f"user {getpass.getuser()}\npassword_file users\nacl_file rights\npersistence true\n"
            f"max_queued_messages 0\nlistener {self.port} 127.0.0.1\n{more}"
        )
        # Debian puts it where only root's PATH looks.
        program = shutil.which("mosquitto", path="/usr/sbin") or peer_program("mosquitto")
        with running([program, "-c", settings], cwd=self.folder) as process:
            wait_for_socket(process, "LISTEN", self.port)
            yield process
            process.terminate()  # upon which it saves its subscriptions
            process.wait()

    def received(self, count):
        """The next messages, as (topic, record). The broker keeps them from the first call on."""
        arrived = queue.Queue()
        client = Client(CallbackAPIVersion.VERSION2, "listener", clean_session=False)
        client.username_pw_set("ann", PASSWORD)
        client.on_message = lambda _c, _u, m: arrived.put((m.topic, json.loads(m.payload)))
        client.on_subscribe = lambda *_: arrived.put(None)
        client.connect("127.0.0.1", self.port)
        client.subscribe("radio/#", qos=1)
        client.loop_start()
        messages = [arrived.get(timeout=60) for _ in range(count + 1)]
        client.disconnect()
        client.loop_stop()
        return list(filter(None, messages))


@pytest.fixture
def broker(tmp_path):
    return Mosquitto(tmp_path)


def opened(spec, live):
    sink = open_sink(spec, "events")
    sink.begin(Feed(info=StreamInfo(), live=live))
    return sink


def write(sink, count):
    sink.write_events([Gap(sample=n, lost=1) for n in range(count)])


def wait_for(words, caplog):
    deadline = time.monotonic() + 60
    while words not in caplog.text:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("version", [3, 5])
def test_detect_publishes_every_record(broker, version, tmp_path, monkeypatch):
    monkeypatch.setenv(mqtt.PASSWORD_VARIABLE, PASSWORD)
    write_capture(path := tmp_path / "a.cf32")
    wanted = [("radio/a b", r | {"sequence": n}) for n, r in enumerate(detections_in(path))]
    with broker.running():
        broker.received(0)
        spec = f"mqtt://ann@127.0.0.1:{broker.port}/radio/a%20b?version={version}"
        assert command("detect", path, *LOOK, "--to", spec) == 0
        assert broker.received(len(wanted)) == wanted != []


def test_a_replay_waits_for_the_broker_rather_than_drop(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "QUEUE_RECORDS", 5)
    monkeypatch.setattr(mqtt, "PATIENCE_S", 60)
    with broker.running():
        broker.received(0)
        write(sink := opened(f"{broker.address}/radio", live=False), 300)
        sink.close()
        assert [record["sequence"] for _, record in broker.received(300)] == list(range(300))


def test_records_outlast_an_absent_broker_and_the_overflow_is_counted(broker, monkeypatch, caplog):
    caplog.set_level("INFO", "streamdet")
    monkeypatch.setattr(mqtt, "QUEUE_RECORDS", 30)
    with broker.running():
        broker.received(0)
        sink = opened(f"{broker.address}/radio", live=True)
    wait_for("the broker has gone", caplog)
    write(sink, 50)
    assert sink.dropped == 20
    with broker.running():
        wait_for("the broker is back", caplog)
        assert [record["sequence"] for _, record in broker.received(30)] == list(range(30))
        sink.close()
    assert "records not delivered: 20" in caplog.text and PASSWORD not in caplog.text


def test_a_replay_outlives_its_broker_and_then_fails(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "QUEUE_RECORDS", 5)
    with broker.running():
        sink = opened(f"{broker.address}/radio", live=False)
    monkeypatch.setattr(mqtt, "PATIENCE_S", 0.2)
    write(sink, 1000)
    with pytest.raises(InputError, match="did not take every record"):
        sink.close()
    assert sink.dropped == 1000


def test_records_on_a_forbidden_topic_are_counted(broker, caplog):
    with broker.running():
        write(sink := opened(f"{broker.address}/other", live=True), 3)
        sink.close()
    assert sink.dropped == 3 and "refuses the topic" in caplog.text


def test_tls_needs_a_certificate_that_is_trusted(broker, tmp_path):
    request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    line = [peer_program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
    spec = broker.address.replace("mqtt:", "mqtts:") + "/radio"
    with broker.running("certfile cert.pem\nkeyfile key.pem\n"):
        with pytest.raises(InputError, match="certificate"):
            opened(spec, live=False)
        write(sink := opened(f"{spec}?ca={tmp_path / 'cert.pem'}", live=False), 3)
        sink.close()
    assert sink.dropped == 0


def test_no_mistake_prints_the_password(broker, tmp_path, capsys):
    host, detect = f"127.0.0.1:{broker.port}", ("detect", "sim:samples=1k", *LOOK)
    (graph := tmp_path / "graph.toml").write_text(
        f"[blocks.a]\ncommand = 'sink'\nsource = 'ipc://a'\nstatus = '{broker.address}'\n"
    )
    mistakes = [
        (*detect, "--to", f"mqtt://ann:not{PASSWORD}@{host}"),
        (*detect, "--to", f"mqtt://ann:a/b {PASSWORD}@{host}"),
        (*detect, "--to", f"mqtt://ann:a@{PASSWORD}@{host}/#"),
        (*detect, "--to", f"mqtt://ann:{PASSWORD}"),
        (*detect, "--to", f"mqtt://ann@{host}?password={PASSWORD}"),
        (*detect, "--to", f"mqt://ann:{PASSWORD}@{host}"),
        (*detect, f"--too={broker.address}"),
        (*detect, broker.address),
        ("play", "sim:", "--to", broker.address),
        ("run", graph),
    ]
    with broker.running():
        for arguments in mistakes:
            assert command(*arguments) in (1, 2)
            printed = capsys.readouterr()
            assert printed.err and PASSWORD not in printed.err + printed.out
    assert command(*detect, "--to", broker.address) == 1
    assert f"cannot reach mqtt://ann:***@{host}" in capsys.readouterr().err


def test_another_kind_of_server_or_a_missing_client_is_named(monkeypatch):
    with serving(lambda _: None) as port, pytest.raises(InputError, match="check the"):
        open_sink(f"mqtt://127.0.0.1:{port}", "events")
    monkeypatch.setitem(sys.modules, "paho.mqtt", None)
    with pytest.raises(InputError, match=r"streamdet\[mqtt\]"):
        open_sink(f"mqtt://127.0.0.1:{port}", "events")
