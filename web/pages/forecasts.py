"""The report's section on forecasts, as a page."""

from collections import defaultdict

from cruxd.results.analysis.forecast_figures import Results
from cruxd.results.analysis.forecast_headline import headline
from cruxd.results.analysis.forecasts import MODE_NAMES, describe
from cruxd.results.output.tables import Record
from cruxd.state import forecast_results, site_queries
from cruxd.state.database import Database
from cruxd.web.page import Data, SitePage, Summary


def _gather(db: Database) -> Data:
    results = Results(db)
    panels: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for row in results.calibration():
        panels[row["forecast_mode"]][row["forecaster"]].append(row)
    return {
        "headline": headline(results),
        "section": describe(results),
        "panels": {name: panels[mode] for mode, name in MODE_NAMES.items() if mode in panels},
        "model_ids": site_queries.model_ids(db),
    }


# Its figures are data already: the views, and `cruxd forecasts --json`.
PAGE = SitePage(
    "forecasts",
    "forecasts.html",
    lambda request: {},
    "Forecasts",
    summaries=(Summary(forecast_results.stamp, _gather, may_lag=True),),
)
