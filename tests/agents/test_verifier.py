import pytest
from msgspec.structs import replace

from cruxd.agents.replies import UnusableReply
from cruxd.agents.verifier import VerifierCase, needs_verifying, verify
from cruxd.state.records.benchmark import Citation, Verdict
from tests.support.scripted_model import CRUX, ScriptedModel, article, at

WIRE = article(1, "Senate passes the bank bill", "2026-03-10T15:00Z", "2026-03-10T14:20Z")
PAPER = article(2, "Bank bill through the Senate", "2026-03-11T06:00Z")
COLUMN = article(3, "Whither the bank bill?", "2026-03-03")


def case(number, resolution, rule, cited, **crux):
    """Cases are shown in the order of their wording, so `number` is also the one in the prompt."""
    verdict = Verdict(
        resolution=resolution,
        rule=rule,
        resolved_at=CRUX.deadline if rule == "no_deadline" else cited.public_at,
        citations=(Citation(cited.id, cited.title),),
    )
    return VerifierCase(
        replace(CRUX, id=900 - number, question=f"Q{number}?", **crux), verdict, [cited]
    )


def rulings(*entries):
    usual = {"rule": "yes_event", "event_group": "vote", "time": "2026-03-10"}
    return {"rulings": [{"number": n} | usual | entry for n, entry in enumerate(entries, 1)]}


YESES = [case(1, "Yes", "yes_event", WIRE), case(2, "Yes", "yes_event", PAPER)]
DEADLINE_NO = case(3, "No", "no_deadline", COLUMN)


async def times(cases, *entries):
    verdicts = await verify(ScriptedModel(rulings(*entries)), "Main?", cases)
    return [(verdicts[c.crux.id].resolved_at, verdicts[c.crux.id].rule) for c in cases]


async def test_a_group_gets_one_time_and_keeps_labels_and_citations():
    model = ScriptedModel(
        rulings({}, {"time": "2026-03-11", "event_group": " Vote", "label": "No"})
    )
    verdicts = await verify(model, "Main?", YESES[::-1])
    stamp = {"resolved_at": WIRE.published_at, "precision": "date_only", "event_group": "vote"}
    assert verdicts == {c.crux.id: replace(c.verdict, **stamp) for c in YESES}
    assert not any(str(c.crux.id) in model.said[0] for c in YESES)


async def test_separate_events_keep_separate_times():
    found = await times(YESES, {}, {"event_group": "signing", "time": "2026-03-11"})
    assert found == [(WIRE.public_at, "yes_event"), (PAPER.public_at, "yes_event")]


async def test_no_time_is_later_than_the_evidence_was_seen():
    late = {"time": "2026-03-10T20:00:00Z", "precision": "stated"}
    assert await times(YESES, late, late) == [(WIRE.seen_at, "yes_event")] * 2


async def test_a_reversible_no_goes_to_its_own_deadline():
    early = case(1, "No", "no_irreversible", WIRE, deadline=at("2026-03-15T23:59:59Z"))
    assert await times([early], {"rule": "no_deadline"}) == [(early.crux.deadline, "no_deadline")]


async def test_a_deadline_no_moves_only_to_an_event_that_has_evidence():
    joined = await times([*YESES, DEADLINE_NO], {}, {}, {"rule": "no_irreversible"})
    assert joined[2] == (WIRE.public_at, "no_irreversible")
    alone = {"rule": "no_irreversible", "event_group": "hunch"}
    assert (await times([*YESES, DEADLINE_NO], {}, {}, alone))[2] == (CRUX.deadline, "no_deadline")


async def test_without_evidence_the_resolvers_earliest_time_stands():
    bare = [replace(c, articles=[]) for c in YESES]
    guess = {"time": "2026-03-02T10:00:00Z", "precision": "stated"}
    assert await times(bare, guess, guess) == [(WIRE.public_at, "yes_event")] * 2


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (rulings({}), "exactly one ruling"),
        (rulings({}, {"number": 1}), "exactly one ruling"),
        (rulings({}, {"rule": "no_deadline"}), "is Yes and stays so"),
        (rulings({}, {"event_group": None}), "needs an event_group"),
        (rulings({}, {"time": "2026-02-27"}), "before the start date"),
        (rulings({}, {"time": "2026-03-25"}), "past the deadline"),
    ],
)
async def test_a_fault_is_explained_once(bad, why):
    assert len(await verify(ScriptedModel(bad, rulings({}, {})), "Main?", YESES)) == 2
    with pytest.raises(UnusableReply, match=why):
        await verify(ScriptedModel(bad, bad), "Main?", YESES)


async def test_deadlines_and_unresolvables_need_no_request():
    cases = [DEADLINE_NO, VerifierCase(CRUX, Verdict(resolution=None, failure="temporal"), [])]
    assert not needs_verifying(cases)
    assert needs_verifying([*cases, YESES[0]])
    assert await verify(ScriptedModel(), "Main?", cases) == {c.crux.id: c.verdict for c in cases}


@pytest.mark.parametrize("rule", ["yes_state", "yes_deadline"])
async def test_a_yes_that_no_event_made_keeps_its_time(rule):
    fixed = case(4, "Yes", rule, COLUMN)
    assert not needs_verifying([fixed, DEADLINE_NO])
    assert (await times([*YESES, fixed], {}, {}))[2] == (COLUMN.public_at, rule)


async def test_supporting_reports_do_not_pull_a_group_back():
    morning = article(4, "Committee passes the bank bill", "2026-03-10T08:00Z")
    supported = replace(YESES[0], articles=[COLUMN, morning, WIRE])
    assert (await times([supported, YESES[1]], {}, {}))[0] == (WIRE.public_at, "yes_event")


async def test_only_a_verdict_at_the_deadline_has_a_basis():
    searched = replace(DEADLINE_NO, verdict=replace(DEADLINE_NO.verdict, basis="search"))
    early = case(2, "No", "no_irreversible", WIRE)
    for rule, bases in ("no_deadline", [None, "search"]), ("no_irreversible", [None, None]):
        model = ScriptedModel(rulings({}, {"rule": rule}, {"rule": rule}))
        verdicts = await verify(model, "Main?", [YESES[0], early, searched])
        assert [verdicts[each.crux.id].basis for each in (early, searched)] == bases
