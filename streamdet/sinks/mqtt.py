"""Publish records to an MQTT broker, through Eclipse Paho. Its thread reconnects by itself."""

import logging
import os
import threading
import time
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import msgspec

from streamdet.sinks.base import Feed, Product, Sink
from streamdet.sinks.numbered import numbered_json
from streamdet.stream import Event, InputError
from streamdet.wire.address import parse_address, without_passwords
from streamdet.wire.options import parse_options

PASSWORD_VARIABLE = "STREAMDET_MQTT_PASSWORD"
QUEUE_RECORDS = 10_000  # kept until the broker acknowledges them
PATIENCE_S = 5.0  # a broker that acknowledges nothing for this long is not waited for

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_DEFAULT_TOPIC = "streamdet"
_KEEPALIVE_S = 15
_LONGEST_RETRY_S = 2
_POLL_S = 0.05

log = logging.getLogger("streamdet")


class _Options(msgspec.Struct):
    version: Literal["3", "5"] = "5"  # only 5 tells of a record that the broker will not take
    ca: str | None = None


class Broker(NamedTuple):
    name: str  # as it may be printed
    address: tuple[str, int]
    secure: bool
    user: str | None
    password: str | None
    topic: str
    options: _Options


def parse_broker(spec: str) -> Broker:
    """Read ``mqtt://USER:PASSWORD@HOST:PORT/TOPIC?OPTIONS``. No error repeats the password."""
    scheme, _, rest = spec.partition("://")
    login, _, rest = rest.rpartition("@")
    if "/" in login or "?" in login:
        raise InputError(
            f"cannot read the {scheme}:// address: write / and ? in a password as %2F and %3F, "
            "and @ in a topic as %40"
        )
    rest, _, query = rest.partition("?")
    host, _, path = rest.partition("/")
    try:
        address, _ = parse_address(f"{scheme}://{host}", msgspec.Struct, _PORTS[scheme])
    except InputError:
        raise InputError(f"write the broker as {scheme}://USER:PASSWORD@HOST:PORT/TOPIC") from None
    name, topic = without_passwords(spec.partition("?")[0]), unquote(path) or _DEFAULT_TOPIC
    options = parse_options(name, query, _Options)
    if set(topic) & set("+#") or not topic.isprintable() or len(topic.encode()) > 65_535:
        raise InputError(f"{name}: give a topic of printable text, without + or #")
    if options.ca and scheme != "mqtts":
        raise InputError(f"{name}: ca= is for TLS; write mqtts://")
    user, colon, password = login.partition(":")
    secret = unquote(password) if colon else os.environ.get(PASSWORD_VARIABLE)
    return Broker(name, address, scheme == "mqtts", unquote(user) or None, secret, topic, options)


class MqttSink(Sink):
    """Each record is one message of JSON, which counts as delivered once it is acknowledged."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._client = _client(broker)
        self._client.on_connect = self._on_connect
        self._client.on_disconnect = self._on_disconnect
        self._client.on_publish = self._on_publish
        self._live = False
        self._sequence = 0
        self._changed = threading.Condition()  # guards what follows, which Paho's thread alters
        self._answer: Any = None  # the broker's to the first connection
        self._connected = self._closing = False
        self._unacknowledged = 0
        self._progress_s = 0.0  # when the broker last acknowledged, or was last owed nothing
        self._connect()

    def _connect(self) -> None:
        name = self._broker.name
        try:
            self._client.connect(*self._broker.address, keepalive=_KEEPALIVE_S)
        except OSError as error:
            remedy = "check the address" + ", or give its certificate as ca=" * self._broker.secure
            raise InputError(f"cannot reach {name} ({error.strerror or error}): {remedy}") from None
        self._client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self._answer is not None, 2 * PATIENCE_S)
        if self._answer is None or self._answer.is_failure:
            self._disconnect()
            raise InputError(
                f"{name} did not let us in ({self._answer or 'no answer'}): check the port, the "
                "user and the password; for a broker without MQTT 5, add ?version=3"
            )

    def begin(self, feed: Feed) -> None:
        self._live = feed.live

    def write_event(self, event: Event) -> None:
        payload = numbered_json(event, self._sequence)
        self._sequence += 1
        with self._changed:
            if not self._live:
                self._wait_while_owed(QUEUE_RECORDS)
            if self._unacknowledged >= QUEUE_RECORDS:
                self._drop(1, "the queue is full")
                return
            if not self._unacknowledged:
                self._progress_s = time.monotonic()
            self._unacknowledged += 1
        self._client.publish(self._broker.topic, payload, qos=1)

    def close(self, complete: bool = True) -> None:
        try:
            with self._changed:
                if self._connected or not self._live:
                    self._wait_while_owed(1)
        finally:
            self._disconnect()
            self.dropped += self._unacknowledged
            if self.dropped:
                log.warning("%s: records not delivered: %d", self._broker.name, self.dropped)
        if self.dropped and complete and not self._live:
            raise InputError(f"{self._broker.name} did not take every record: check the broker")

    def _wait_while_owed(self, count: int) -> None:
        """Until fewer records than this are unacknowledged, or the broker has stopped answering."""
        while self._unacknowledged >= count and time.monotonic() < self._progress_s + PATIENCE_S:
            self._changed.wait(_POLL_S)

    def _disconnect(self) -> None:
        with self._changed:
            self._closing = True
        # This also ends Paho's thread, which is not joined as it may be stuck on a dead broker.
        self._client.disconnect()
        with self._changed:
            self._changed.wait_for(lambda: not self._connected, 0.2)

    def _drop(self, count: int, cause: object) -> None:
        if not self.dropped:
            log.warning("%s: %s; dropping records", self._broker.name, cause)
        self.dropped += count

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        with self._changed:
            self._connected = not reason.is_failure
            if self._answer is None:
                self._answer = reason
            elif self._connected and not self._closing:
                log.info("%s: the broker is back", self._broker.name)
            self._changed.notify_all()

    def _on_disconnect(
        self, _client: Any, _data: Any, _flags: Any, reason: Any, _more: Any
    ) -> None:
        with self._changed:
            if self._connected and not self._closing:
                log.warning("%s: the broker has gone; reconnecting", self._broker.name)
            if self._answer is None:
                self._answer = reason
            self._connected = False
            self._changed.notify_all()

    def _on_publish(self, _client: Any, _data: Any, _id: int, reason: Any, _more: Any) -> None:
        with self._changed:
            self._unacknowledged -= 1
            self._progress_s = time.monotonic()
            if reason.is_failure:
                self._drop(1, f"the broker refuses the topic ({reason})")
            self._changed.notify_all()


def _client(broker: Broker) -> Any:
    try:
        from paho.mqtt import client as mqtt
        from paho.mqtt.enums import CallbackAPIVersion
    except ImportError:
        raise InputError("MQTT needs its client: pip install 'streamdet[mqtt]'") from None
    protocol = mqtt.MQTTv5 if broker.options.version == "5" else mqtt.MQTTv311
    client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=protocol)
    client.reconnect_delay_set(1, _LONGEST_RETRY_S)
    if broker.user:
        client.username_pw_set(broker.user, broker.password)
    if broker.secure:
        try:
            client.tls_set(broker.options.ca)
        except OSError as error:
            raise InputError(
                f"cannot use {broker.options.ca} ({error.strerror}): give a PEM certificate as ca="
            ) from None
    return client


def open_mqtt_sink(spec: str, product: Product) -> Sink:
    broker = parse_broker(spec)
    if product != "events":
        raise InputError(f"{broker.name} takes records, not samples: give it to `detect` or `sink`")
    return MqttSink(broker)
