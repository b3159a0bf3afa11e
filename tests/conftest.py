import pytest

from streamdet.keywords import naming_flags


@pytest.fixture(autouse=True)
def messages_as_written():
    """Tests see an error's flags, as the command line shows them. test_python.py tests keywords."""
    with naming_flags():
        yield
