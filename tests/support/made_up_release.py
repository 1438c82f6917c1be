"""A small release in the layout of the CruxBench authors' own."""

import json
import math

from cruxd.state.records.times import DAY, HOUR, format_time, parse_time

T0 = parse_time("2031-03-01")
JUMP = T0 + 3 * DAY
SPAN = {"period_idx": 0, "start": "2031-03-01T00:00:13+00:00", "end": "2031-03-08T00:00:13+00:00"}
JUMP_KL = 0.6 * math.log2(0.6 / 0.4) + 0.4 * math.log2(0.4 / 0.6)


def stamp(time):
    return format_time(time).replace("Z", "+00:00")


def crux(time, resolution="Yes", **changes):
    return {
        "question": "Does the senate vote?",
        "resolution_criteria": "A floor vote.",
        "end_date": "2031-03-08T23:59:59Z",
        "valid_period": True,
        "Sources": ["a stray key"],
        "resolvable": True,
        "resolution": resolution,
        "resolution_datetime": time and format_time(time),
    } | changes


ANSWERS = {
    "sharp": [crux(JUMP), crux(JUMP + DAY)],
    "host/maker/past-its-own-deadline": [crux(JUMP, end_date="2031-03-02")],
    "early": [crux(T0, "No")],
    "late-no": [crux(T0 + 8 * DAY + 5 * HOUR, "No")],
    "late-yes": [crux(T0 + 9 * DAY)],
    "untimed": [crux("")],
    "unresolvable": [crux("", "", resolvable=False)],
    "never-resolved": [{"question": "Rain?", "end_date": "soon", "valid_period": True}],
    "too-long": [{"question": "Rain?", "end_date": "2031-06-01", "valid_period": False}],
    "silent": [],
}


def write_release(folder, points, volumes, answers, span=SPAN, encoding="utf-8"):
    """In the layouts of the authors' release, with made-up content."""

    def save(name, content):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content, indent=2), encoding=encoding)

    market = {"id": 7, "question": " Will the dam open? ", "resolution": "Yes"}
    details = {
        "startDate": "2031-02-01T19:03:50.012988Z",
        "endDate": None,
        "closedTime": "2031-03-09 10:15:17+00",
        "tags": math.nan,
        "events": [{"id": "70"}],
    }
    save("data/ultimates.json", [market | details | {"active_windows": [span]}])
    save("data/hourly_prices/7.json", {"Yes": points, "No": {}})
    save("data/hourly_activity/7.json", {"t0": stamp(min(volumes)), "vol": [*volumes.values()]})
    for model, given in answers.items():
        answered = market | {"active_windows": [span | {"subquestions": given}]}
        save(f"outputs/{model}/resolved.json", [answered])
    return folder


def made_up(folder, **options):
    """Points fall past the hour, with a gap and a repeat, and stop a day after the window."""
    hours = range(T0 - 4 * DAY, T0 + 8 * DAY + 1, HOUR)
    points = {stamp(at + 7): 0.4 if at < JUMP else 0.6 for at in hours if not 0 < at - JUMP < DAY}
    points[stamp(JUMP + 2)] = 0.9
    return write_release(folder, points, dict.fromkeys(hours, 1000.0), ANSWERS, **options)
