"""The only source of domain time. Socket time-outs stay on real time."""

import time

from cruxd.state.records.times import Instant


def system_time() -> Instant:
    return int(time.time())


class VirtualClock:
    """Stands still until it is set, so that no work in a replay or a demo is ever late."""

    def __init__(self, start: Instant) -> None:
        self.time = start

    def __call__(self) -> Instant:
        return self.time
