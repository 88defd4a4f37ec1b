"""Let SIGINT and SIGTERM wait until the run is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(SystemExit):
    """Every rank has stopped for a signal, and the run is saved."""


@contextmanager
def signals_held() -> Iterator[list[int]]:
    """Signals go into the list instead of ending the process. A second Ctrl-C does not wait."""
    received: list[int] = []

    def hold(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    reachable = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if reachable else ()
    before = {number: signal.signal(number, hold) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
