"""A progress bar on standard error."""

import sys
import threading
import time

from vidtensor._text import printable


class Progress:
    """Any thread may advance it. A log gets fewer updates than a terminal."""

    def __init__(self, total: int, shown: bool) -> None:
        self._total, self._shown = total, shown and total > 0
        self._done, self._next_update, self._line_is_open = 0.0, 0.0, False
        self._lock = threading.Lock()

    def advance(self, label: str, amount: float = 1) -> None:
        with self._lock:
            self._done += amount
            whole, now = int(self._done + 1e-6), time.monotonic()
            if self._shown and (now >= self._next_update or whole == self._total):
                self._next_update, self._line_is_open = now + (0.1 if sys.stderr.isatty() else 1), True
                bar = "#" * round(30 * self._done / self._total)
                print(
                    f"\r[{bar:30}] {whole}/{self._total} {printable(label)[-40:]:40}",
                    end="",
                    file=sys.stderr,
                    flush=True,
                )

    def close(self) -> None:
        if self._line_is_open:
            print(file=sys.stderr)
        self._line_is_open = False
