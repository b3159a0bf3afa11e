"""A decimator in GNU Radio passes on the radio's ``rx_rate`` tags without rescaling them."""

import numpy as np
from support.chain import events_of, frame, publishing, receive

from streamdet.stream import Retune, Tag


def records(*rates_hz, **flags):
    """What a stream gives whose frames carry these rates; None is a frame without the tag."""
    messages = [
        frame(100 * n, np.ones(100, np.complex64), [Tag(100 * n, "rx_rate", hz)] if hz else [])
        for n, hz in enumerate(rates_hz)
    ]
    with publishing(messages) as endpoint:
        return events_of(receive(endpoint, 100 * len(messages), **flags)[1])


def test_a_tag_that_a_late_subscriber_meets_does_not_displace_the_given_rate():
    assert records(None, 2.4e6, 2.4e6, rate_hz=240e3) == []


def test_a_change_of_the_radios_rate_scales_the_given_rate():
    retune = Retune(sample=100, rate_hz=120e3, frequency_hz=None)
    assert records(2.4e6, 1.2e6, rate_hz=240e3) == [retune]


def test_without_the_flag_a_late_tag_gives_the_rate():
    assert records(None, 2.4e6) == [Retune(sample=100, rate_hz=2.4e6, frequency_hz=None)]
