"""The deadline of one call. It passes only while the process is there to read what has arrived."""

import time
from typing import Any, Self

import gevent

_LONGEST_CATCH_UP = 10.0
_MOST_CATCH_UPS = 3  # so that a worker which is always behind still ends its calls
_LATE_SECONDS = 0.25


class Deadline:
    """Throws `interruption` into the greenlet that entered it.

    After SIGSTOP or Ctrl-Z a plain timer would fire before the waiting reply was read. So the last stretch is timed
    apart, from whenever the process gets to it, and is given again if the process was stopped during it.
    """

    def __init__(self, seconds: float, interruption: BaseException) -> None:
        self._seconds, self._interruption = seconds, interruption
        self._stretch = min(seconds / 2, _LONGEST_CATCH_UP)
        self._greenlet: Any = gevent.getcurrent()
        self._timer: Any = None
        self._in_last_stretch = False
        self._catch_ups = 0
        self._due = 0.0
        self._end = time.monotonic() + seconds

    def __enter__(self) -> Self:
        self._wait(self._seconds - self._stretch)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.close()

    def end_in(self, seconds: float) -> None:
        """Never later than it was first set for."""
        if time.monotonic() + seconds < self._end:
            self._in_last_stretch = True
            self._wait(seconds)

    def _wait(self, seconds: float) -> None:
        if self._timer is not None:
            self._timer.close()
        self._due = time.monotonic() + seconds
        self._timer = gevent.get_hub().loop.timer(seconds, priority=-1)  # after the sockets that are ready
        self._timer.start(self._on_time, update=True)

    def _on_time(self) -> None:
        if time.monotonic() - self._due > _LATE_SECONDS and self._catch_ups < _MOST_CATCH_UPS:
            self._catch_ups += 1
            self._wait(min(self._seconds, _LONGEST_CATCH_UP))
        elif not self._in_last_stretch:
            self._wait(self._stretch)
        else:
            self._greenlet.throw(self._interruption)
        self._in_last_stretch = True
