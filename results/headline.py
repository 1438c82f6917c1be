"""One sentence on a board: who leads, and whether the lead is statistically clear."""

from collections.abc import Sequence

from cruxd.results.board import Analysis, HeadToHead, ModelRow, in_rank_order
from cruxd.results.output.wording import counted, rough

_NAMED = 3  # more rivals than this are counted


def headline(analysis: Analysis) -> str:
    """By the paper's score, in bits. It holds models' names, which are outside text."""
    rows = [row for row in analysis.models if row.n]
    if not rows:
        return "No model is ranked yet."
    if analysis.groups > 1:
        return (
            f"No model leads overall: these {analysis.groups} groups share no window, so they are "
            "not ranked against each other."
        )
    top = rows[0]
    if len(rows) == 1:
        timing = "it beats" if top.timing == "beats" else "it has not been shown to beat"
        return f"{top.model} is the only model ranked, and {timing} timing without skill."

    # The highest mean may come from flagged cruxes, or from livelier windows than the others met.
    leader = in_rank_order(rows)[0]
    leads = f"{leader.model} leads"
    if leader is not top:
        leads += f" on audited scores in shared windows, though {top.model} has the higher mean"
    if leader.rank_worst == 1:
        return f"{leads}, and the lead is statistically clear: it has beaten every other model."
    if leader.rank_best != 1:
        return "No model leads: each has been beaten by another, on the windows that they share."
    level = [r for r in rows if r.voi_kl_audited == leader.voi_kl_audited and r.rank_best == 1]
    if len(level) > 1:
        names = listed([row.model for row in level], "models")
        score = "score" if len({row.voi_kl for row in level}) == 1 else "audited score"
        return f"No model leads yet: {names} have the same {score}."
    rivals = listed(leader.tied_with, "other models")
    wait = _wait(leader, analysis.pairs)
    return f"{leads}, but not clearly: it is still tied with {rivals}{wait}."


def listed(names: Sequence[str], many: str) -> str:
    if len(names) > _NAMED:
        return f"{len(names)} {many}"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _wait(leader: ModelRow, pairs: Sequence[HeadToHead]) -> str:
    waits = {pair.trailer: pair.more_windows for pair in pairs if pair.leader == leader.model}
    needed = [waits.get(rival) or 0 for rival in leader.tied_with]
    if not all(needed):
        return ""
    return f"; about {counted(rough(max(needed)), 'more window')} like these would decide it"
