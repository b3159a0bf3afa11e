import pytest

from streamdet.stream import InputError
from streamdet.units import format_time, parse_number, parse_samples, parse_time, time_at


@pytest.mark.parametrize(
    ("text", "value"),
    [("2.4M", 2.4e6), ("2.4e6", 2.4e6), ("250k", 25e4), ("-300K", -3e5), ("433.92MHz", 433920000)],
)
def test_numbers(text, value):
    assert parse_number(text) == value


@pytest.mark.parametrize("text", ["", "k", "2,4M", "nan", "inf", "1e999", "fast"])
def test_what_is_no_number_is_refused(text):
    with pytest.raises(InputError, match="not a number"):
        parse_number(text)


@pytest.mark.parametrize(("span", "count"), [(7, 7), ("2M", 2e6), ("1.5s", 1500), ("20ms", 20)])
def test_spans(span, count):
    assert parse_samples(span, 1000) == count


@pytest.mark.parametrize(("span", "cause"), [("1.5", "1.5s"), ("-1", "negative"), ("1s", "--rate")])
def test_unclear_spans_name_the_remedy(span, cause):
    with pytest.raises(InputError, match=cause):
        parse_samples(span, None)


def test_a_time_beyond_counting_is_refused():
    with pytest.raises(InputError, match="shorter time"):
        parse_samples("1e308h", 1e6)


def test_times_carry_across_a_second():
    clock = (10, parse_time("2020-12-31T23:59:59.75Z"))
    assert format_time(time_at(clock, 510, 1000)) == "2021-01-01T00:00:00.250000Z"
    assert time_at(clock, 510, None) is None
