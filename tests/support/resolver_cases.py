"""A week of made-up news, and cases over it."""

import json

from cruxd.offline.evaluation.cases import Case
from cruxd.state.records.times import DAY, HOUR, format_day, format_time
from tests.support.tapes import START, article

APPROVED_AT = START + 2 * DAY + 9 * HOUR + 17
APPROVAL = article("Arden council approves harbour toll", APPROVED_AT)
REJECTION = article("Belmar senate rejects ferry tax", START + 3 * DAY + 5)
PREVIEW = article("Corvo court to rule on dam permit", START + 3 * DAY + 9)
OBLIQUE = article("Green light at last, say islanders", START + 4 * DAY + 5)
FILLER = [article(f"Weather bulletin {n}", START + n * 6 * HOUR) for n in range(-4, 40)]
NEWS = sorted([APPROVAL, REJECTION, PREVIEW, OBLIQUE, *FILLER], key=lambda each: each.seen_at)


def case(name, who, what, resolution, *evidence, days=6):
    deadline = START + days * DAY - 1
    return Case(
        id=name,
        question=f"Will the {who} approve the {what} by {format_day(deadline)}?",
        start=START,
        deadline=deadline,
        resolution=resolution,
        evidence_urls=tuple(each.url for each in evidence),
        first_seen_at=min((each.seen_at for each in evidence), default=None),
    )


YES = case("yes", "Arden council", "harbour toll", "Yes", APPROVAL)
EARLY_NO = case("early-no", "Belmar senate", "ferry tax", "No", REJECTION)
DEADLINE_NO = case("deadline-no", "Corvo court", "dam permit", "No")
UNROUTABLE = case("unroutable", "Dunlin board", "wind farm", "Yes", OBLIQUE)
UNRESOLVABLE = case("unresolvable", "Elvast cabinet", "secret pact", None)


def as_row(each):
    return {
        "id": each.id,
        "question": each.question,
        "start_date": format_day(each.start),
        "end_date": format_day(each.deadline),
        "resolution": each.resolution,
        "first_seen_at": each.first_seen_at and format_time(each.first_seen_at),
        "evidence_urls": list(each.evidence_urls),
    }


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_tape(folder):
    folder.mkdir()
    rows = ({"seen_at": format_time(a.seen_at), "title": a.title, "url": a.url} for a in NEWS)
    write_lines(folder / "news.jsonl", rows)
    return folder
