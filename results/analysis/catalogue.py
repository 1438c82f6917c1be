"""The analyses, in the report's order.

To add one, write a module here with `section(dataset) -> Section`, and list it. It then has a name
under `cruxd analyse` and a place in the report, with its tables in every format.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cruxd.results.output.tables import Section

if TYPE_CHECKING:
    from cruxd.results.analysis.dataset import Dataset

# Each name and its module, which is imported only when needed, so that commands start quickly.
ANALYSES = {
    "study": "planned_tests",
    "scoreboard": "scoreboard",
    "pairs": "pairs",
    "contamination": "contamination",
    "methods": "methods",
    "examples": "examples",
    "topics": "topics",
    "cost": "cost",
    "metrics": "metrics",
    "sweep": "sweep",
    "capability": "capability",
    "forecasts": "forecasts",
    "martingale": "martingale",
    "youden": "youden",
    "similarity": "similarity",
    "samples": "samples",
    "inferability": "inferability",
    "monte-carlo": "estimators",
    "counts": "counts",
    "departures": "departures",
}


def run(name: str, dataset: "Dataset") -> Section:
    section: Section = import_module(f"{__package__}.{ANALYSES[name]}").section(dataset)
    return section
