"""The site's pages, in the menu's order. One that is listed here is routed and published."""

from cruxd.web.pages import forecasts, inferability, lists, model, operations, scoreboard, window

PAGES = (
    scoreboard.PAGE,
    lists.WINDOWS,
    window.PAGE,
    lists.CRUXES,
    model.LIST,
    model.PAGE,
    forecasts.PAGE,
    inferability.PAGE,
    operations.PAGE,
)
