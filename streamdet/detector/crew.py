"""The threads of one detector."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class Crew:
    """The calling thread and some helpers. A task may itself hand out tasks."""

    def __init__(self, threads: int) -> None:
        self.threads, self._helpers = threads, ThreadPoolExecutor(max(threads - 1, 1))
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """The tasks' results, in order, once all have ended."""
        if self.threads == 1 or len(tasks) == 1:
            return [task() for task in tasks]
        futures: list[Future[Result]] = [Future() for _ in tasks]
        try:
            # The parts of a task that is under way come first, since it waits for them.
            self._waiting.extendleft(zip(tasks[::-1], futures[::-1], strict=True))
            for _ in range(min(self.threads, len(tasks)) - 1):
                self._helpers.submit(self._work)
            # The caller works too, so it never waits for a helper that has not begun.
            self._work()
            for future in futures:
                future.exception()  # waits, and raises nothing
        except BaseException:
            # After Ctrl-C, no task may go on to change a detector that has been reset.
            for begun in [future for future in futures if not future.cancel()]:
                begun.exception()
            raise
        return [future.result() for future in futures]

    def _work(self) -> None:
        while True:
            try:
                task, future = self._waiting.popleft()
            except IndexError:
                return
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(task())
            except BaseException as error:  # Ctrl-C too, which ``run`` raises again
                future.set_exception(error)
