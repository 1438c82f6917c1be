import pytest

from cruxd.results.board import Analysis, HeadToHead, ModelRow
from cruxd.results.headline import headline
from cruxd.state.scores import Standing


def row(model, voi_kl, best, worst, *tied_with, audited=None):
    known = {"model": model, "n": 99, "voi_kl": voi_kl, "tied_with": tied_with}
    known["voi_kl_audited"] = voi_kl if audited is None else audited
    fields = dict.fromkeys(Standing.__struct_fields__) | known
    return ModelRow(**fields, rank_best=best, rank_worst=worst)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], "No model is ranked"),
        ([row("a", 1, 1, 1)], "a is the only model ranked, and it has not been shown"),
        ([row("a", 2, 1, 1), row("b", 1, 2, 2)], "a leads, and the lead is statistically clear"),
        ([row("a", 2, 1, 2, "b"), row("b", 1, 1, 2, "a")], "tied with b; about 1,200 more"),
        ([row("b", 2, 1, 2, "a"), row("a", 1, 1, 2, "b")], "it is still tied with a."),
        ([row("a", 0, 1, 2, "b"), row("b", 0, 1, 2, "a")], "a and b have the same score"),
        ([row("b", 2, 2, 2), row("a", 1, 1, 1)], "a leads on audited scores in shared windows"),
        ([row("b", 2, 1, 2, "a", audited=0), row("a", 1, 1, 2, "b")], "a leads on audited"),
        ([row("b", 2, 1, 2, "a", audited=0), row("a", 0, 1, 2, "b")], "the same audited score"),
        ([row(name, 1, 2, 2) for name in "abc"], "each has been beaten"),
    ],
)
def test_it_names_only_a_leader_that_the_verdicts_allow(rows, words):
    pairs = [HeadToHead("a", "b", 99, 1, 2, False, 1234)]
    assert words in headline(Analysis("closed", rows, pairs, [], 1))
