"""How long to wait before trying again."""

import zlib

from msgspec import Struct


class Backoff(Struct, frozen=True):
    """A wait that doubles from `first` to `longest`, in whole units of the caller's choice."""

    first: int
    longest: int
    jitter: float = -0.25  # the largest share of a wait that is added, or if negative taken off

    def delay(self, failures: int, key: str = "") -> int:
        """Return the wait after a failure that followed `failures` others.

        The jitter is a hash of `key`, which spreads retries out and lets a seeded run repeat.
        """
        wait = min(self.first << min(failures, 20), self.longest)
        shift = zlib.crc32(f"{key}/{failures}".encode()) % (int(wait * abs(self.jitter)) + 1)
        return wait + shift if self.jitter > 0 else wait - shift
