import pytest
from msgspec.structs import replace

from tests.support import resolver_cases
from tests.support.shell import cruxd, write_config


@pytest.fixture
def evaluate(tmp_path):
    hostile = replace(resolver_cases.UNROUTABLE, question="Will \x1b[2J[bold]Dunlin win?")
    rows = map(resolver_cases.as_row, [resolver_cases.YES, resolver_cases.DEADLINE_NO, hostile])
    cases = resolver_cases.write_lines(tmp_path / "cases.jsonl", rows)
    config = write_config(tmp_path / "cruxd.toml", {"news": {"embedding_model": ""}})
    news = resolver_cases.write_tape(tmp_path / "tape")

    def run(*flags, tape=news):
        return cruxd("eval-resolver", cases, "--tape", tape, "--config", config, *flags)

    return run


def test_json_has_the_promised_keys(evaluate):
    report = evaluate("--oracle", "--json").json()
    promised = {
        "mode": "replay",
        "oracle": True,
        "decidable": 2,
        "caught": 1,
        "median_delay_s": 0,
        "articles_per_crux": (6 + 2 + 0) / 3,
        "calls_per_crux": (6 + 3 + 2) / 3,
    }
    assert {key: report[key] for key in promised} == promised


def test_the_report_says_what_it_measures_and_lists_the_faults(evaluate):
    ran = evaluate("--oracle")
    assert ran.status == 0
    for words in ("REPLAY", "Routing alone", "full-text search alone", "2 of 3 right", "[bold]"):
        assert words in ran.out
    assert "unresolvable, not Yes" in ran.out
    assert "\x1b" not in ran.out
    assert '"event": "progress"' in ran.err


def test_mistakes_get_one_line(evaluate, tmp_path):
    assert "--oracle" in evaluate().mistake()
    assert "has no news" in evaluate("--oracle", tape=tmp_path).mistake()
