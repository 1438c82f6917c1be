"""Draws week-long windows, and says what one reserves."""

from cruxd.daemon.lifecycle.draw import Draw
from cruxd.daemon.services import budget
from cruxd.daemon.services.roster import Roster
from tests.support import tapes

WEEKS = {"days": 7, "per_day": "all", "min_articles": 0}


def reservation(judged, **tables):
    config = tapes.config(**judged.tables(**tables))
    return budget.estimate(config, Roster(config), {}).reservation


async def draw(judged):
    await Draw(judged.ctx, judged).tick()
    await judged.service.step()
