"""cruxd's Python API. These names are kept in every later release, and all others are internal."""

from cruxd.api.records import Error, Evidence, Score, Task, Undecided
from cruxd.api.run import Run, open_database

__all__ = ["Error", "Evidence", "Run", "Score", "Task", "Undecided", "open_database"]
