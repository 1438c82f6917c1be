"""A made-up tape whose scores can be worked out by hand."""

import json
import math

from cruxd.state.records.times import DAY, HOUR, format_time, parse_time

START, END = "2026-01-05T00:00:00Z", "2026-01-12T00:00:00Z"
JUMP = "2026-01-08T00:00:00Z"  # every price is 0.4 before it, and 0.6 from it on
JUMP_KL = 0.6 * math.log2(0.6 / 0.4) + 0.4 * math.log2(0.4 / 0.6)
HEADLINE = "Engineers say the dam is full, and will open in 2026"

_CRUXES = {
    "timely": {"resolution": "Yes", "resolved_at": JUMP},
    "patient": {"resolution": "No", "resolved_at": "2026-01-11T23:59:59Z"},
    "vague": {"resolution": None},
    "belated": {"resolution": "Yes", "resolved_at": "2026-01-04T00:00:00Z"},
    "garbled": {"status": "invalid"},
    "absent": {"status": "missed"},
}


def write_tape(folder, *, recorded=True):
    """Market 7's window ends up final. Market 8 closes early, so its window is void."""
    folder.mkdir()
    first = parse_time(START) - 4 * DAY
    rows = [
        f"{market},{format_time(hour)},{0.4 if hour < parse_time(JUMP) else 0.6},1000"
        for market in "78"
        for hour in range(first, parse_time(END) + 3 * DAY + 1, HOUR)
    ]
    (folder / "prices.csv").write_text("\n".join(["market_id,time,price,volume", *rows]))
    crux = {"market_id": "7", "window_start": START, "question": "Will the reservoir fill?"}
    cruxes = [crux | {"model": model} | fate for model, fate in _CRUXES.items()]
    files = {
        "markets": [
            {"id": "7", "question": "Will the dam open in 2026?", "end": "2026-12-31"},
            {"id": "8", "question": "Will the canal open?", "closed_at": "2026-01-10"},
        ],
        "news": [{"seen_at": "2026-01-03", "title": HEADLINE, "url": "https://example.org/dam"}],
        "windows": [{"market_id": market, "start": START, "end": END} for market in "78"],
        "cruxes": [*cruxes, cruxes[0] | {"market_id": "8"}] if recorded else [],
    }
    for name, lines in files.items():
        if lines:
            (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder
