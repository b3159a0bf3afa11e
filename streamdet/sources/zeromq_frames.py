"""Turn ZeroMQ messages into samples, telling tagged frames from bare ones."""

from typing import NamedTuple

from streamdet.sources.formats import MAX_CHANNELS, Decoder, parse_datatype
from streamdet.stream import Array, Tag
from streamdet.wire.description import NOWHERE, Description, decode_description
from streamdet.wire.frames import decode_frame, has_magic
from streamdet.wire.pmt import Malformed


class Piece(NamedTuple):
    """One frame, understood."""

    offset: int | None  # None for a bare frame
    samples: Array
    tags: list[Tag]
    description: Description | None  # from a streamdet sender


class Unpacker:
    """The format and channel count are for senders that do not describe their frames."""

    def __init__(self, format: str | None, channels: int | None) -> None:
        self.decoder = Decoder(parse_datatype(format or "cf32_le"), channels or 1)
        self.tagged: bool | None = None  # None until a frame shows it
        self._described: tuple[Description | None, Decoder] = (None, self.decoder)

    def unpack(self, data: memoryview) -> Piece:
        """Raises Malformed."""
        if self.tagged or has_magic(data):
            try:
                piece = self._with_header(data)
                self.tagged = True
                return piece
            except Malformed:
                # One bare frame in 16 million begins like a header.
                if self.tagged is not False:
                    raise
        samples = _samples(self.decoder, data)
        self.tagged = False
        return Piece(None, samples, [], None)

    def _with_header(self, data: memoryview) -> Piece:
        offset, tags, payload = decode_frame(data)
        description, decoder = None, self.decoder
        if tags and tags[-1].sample == NOWHERE:
            description = decode_description(tags.pop().value)
            if description != self._described[0]:
                self._described = (description, decoder_for(description))
            decoder = self._described[1]
        samples = _samples(decoder, payload)
        inside = [tag for tag in tags if offset <= tag.sample < offset + len(samples)]
        return Piece(offset, samples, sorted(inside, key=lambda tag: tag.sample), description)


def decoder_for(description: Description) -> Decoder:
    """A streamdet sender's items are always float32."""
    info = description.info
    if not 1 <= info.channels <= MAX_CHANNELS:
        raise Malformed(f"it claims {info.channels} channels")
    return Decoder(parse_datatype("cf32_le" if info.is_complex else "rf32_le"), info.channels)


def _samples(decoder: Decoder, payload: memoryview) -> Array:
    if len(payload) % decoder.frame_bytes:
        raise Malformed(
            f"its {len(payload)} bytes are not whole items of {decoder.frame_bytes} "
            "(check --format and --channels)"
        )
    return decoder.decode(payload)
