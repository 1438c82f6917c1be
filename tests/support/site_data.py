"""A small run with one of everything that the site shows, and markup in every outside text.

Window 1 is final, 2 is void, 3 is open and 4 is categorical.
"""

from cruxd.daemon.lifecycle import settlement
from cruxd.results.standings import rank
from cruxd.results.window_scores import rescore
from cruxd.state import articles, cruxes, inferability, meta, models, verdicts, windows
from cruxd.state.inferability import AssessmentResult, KeptArticle
from cruxd.state.models import Identity
from cruxd.state.records.benchmark import Alternative, Answer, Citation, Verdict, Window
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article
from tests.support import tapes
from tests.support.tapes import END, FINAL, START

MARKUP = '</script><img src=x onerror="alert(1)">'
JUMP = START + 3 * DAY
LATE = START + 6 * DAY  # when the unfinished windows open
BLIND = [START + DAY + hours * HOUR for hours in range(-6, 3)]
PAGES = ["", "windows", "cruxes", "models", "operations", "models/1", "models/4"]
PAGES += [f"windows/{number}" for number in (1, 2, 3, 4)]


async def build(db):
    markets = [
        tapes.market(0),
        tapes.market(1, closed_at=START + DAY),
        tapes.market(2),
        tapes.market(3),
    ]
    tape = tapes.tape(
        markets,
        [
            *tapes.readings("m0", tapes.step(JUMP), skip=BLIND),
            *(reading for market in markets[1:] for reading in tapes.readings(market.id)),
        ],
        windows=[tapes.window("m0"), tapes.window("m1")],
        cruxes=[
            tapes.crux("sharp", JUMP, question="Does Élise sign the 100% toll?"),
            tapes.crux("dull", END - 1, "No"),
            tapes.crux("vague", None, None),
        ],
    )
    await tapes.play(db, tape)
    _add_unfinished(db)
    meta.put(db, "clock", FINAL)


def _add_unfinished(db):
    urls = ("https://user:SECRET@news.example/a?id=7&api_key=SECRET", "javascript:alert(1)")
    brief = articles.add(
        db, [Article(url=url, source=MARKUP, title=f"News {MARKUP}", seen_at=LATE) for url in urls]
    )
    identity = Identity(f"odd {MARKUP}", "vllm", "/home/SECRET/weights.gguf")
    odd = models.register(db, identity, ["generator"], None, LATE)
    text = {"question": f"Is it {MARKUP}?", "description": f"\u202e{MARKUP}"}
    times = {"start": LATE, "end": LATE + 9 * DAY}
    labels = (Alternative("m3", f"North {MARKUP}"), Alternative("m0", "South"))
    answer = Answer(question=f"Will {MARKUP}?", criteria=MARKUP, deadline=LATE + 8 * DAY)
    verdict = Verdict(
        resolution="Yes",
        resolved_at=LATE + 2 * DAY,
        reason=MARKUP,
        citations=tuple(Citation(each.id, f"Quoted {MARKUP}") for each in brief),
    )
    for market_id, alternatives, board in (("m2", (), "closed"), ("m3", labels, "categorical")):
        window = Window(market_id=market_id, alternatives=alternatives, **text, **times)
        window = windows.add(db, window, brief, LATE)
        resolved, waiting = (cruxes.add(db, window.id, model, board) for model in (odd, 1))
        for crux_id in (resolved, waiting):
            cruxes.seal(db, crux_id, answer, LATE)
        verdicts.add(db, resolved, verdict, "interim", "judge", FINAL)
        rescore(db, window, FINAL)


def finish_every_board(db):
    """Adds an open-book crux to window 3, and makes that and the categorical window final."""
    crux_id = cruxes.add(db, 3, 2, "open")
    cruxes.seal(db, crux_id, Answer(question="Will it?", deadline=LATE + 8 * DAY), LATE)
    verdict = Verdict(resolution="Yes", resolved_at=LATE + DAY)
    for each in (5, 7, crux_id):
        verdicts.add(db, each, verdict, "closing", "judge", FINAL)
    for window_id in (3, 4):
        settlement.finalise(db, windows.get(db, window_id), FINAL)
    rank(db)


def assess(db):
    """Three resolved cruxes, under a threshold that is not the paper's."""
    article = windows.brief(db, 3)[0]
    for crux_id, status, cil in ((1, "L1", 0.5), (2, "L2", 0.1), (4, "L1", 0.9)):
        asked = inferability.subject(db, "crux", str(crux_id))
        method = '{"model": "seer", "threshold": 0.4}'
        number = inferability.add(db, asked, START, method, FINAL, automatic=False)
        evidence = [KeptArticle(article=article, relevance=5, cil=cil)]
        inferability.finish(db, number, AssessmentResult(status=status, evidence=evidence), FINAL)


def resolve_open_crux(db):
    """In window 3. Returns the crux's id."""
    crux = next(each for each in cruxes.of_window(db, 3) if each.status == "open")
    verdict = Verdict(resolution="No", resolved_at=FINAL - DAY, reason="The vote was called off.")
    with db.transaction():
        verdicts.add(db, crux.id, verdict, "interim", "judge", FINAL)
        rescore(db, windows.get(db, 3), FINAL)
    return crux.id
