"""The threads of one detector."""

import signal
import threading
import time

import pytest

from streamdet.detector.crew import Crew


@pytest.fixture
def ctrl_c():
    """Python does not listen for it if a shell has started the tests in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_leaves_no_task_running(ctrl_c):
    begun, ended = threading.Barrier(2, timeout=10), []

    def task():
        begun.wait()
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.1)  # until the caller has only this task to wait for
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
        ended.append(True)

    with pytest.raises(KeyboardInterrupt):
        Crew(2).run([task, task])
    assert len(ended) == 2
