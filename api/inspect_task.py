"""CruxBench as an Inspect AI task, on a database's final windows. It needs the `inspect` extra."""

from dataclasses import asdict
from datetime import date

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState
from msgspec import to_builtins

from cruxd import api


@task
def cruxbench(db: str, knowledge_cutoff: date | str, config: str | None = None) -> Task:
    """Ask for a crux on each window that opened after the model's stated cutoff."""
    if not knowledge_cutoff:
        raise api.Error("no window is known to be fair without the model's knowledge_cutoff")
    run = api.open_database(db, config)
    windows = {each.window_id: each for each in run.tasks(knowledge_cutoff)}
    if not windows:
        raise api.Error(f"no final window of {db} opened after {knowledge_cutoff}")

    @scorer(metrics={"*": [mean(), stderr(cluster="event")]})
    def value_of_information() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            # `Undecided` is left to make the sample an error, since our failure is never a 0.
            window, reply = windows[int(state.sample_id)], state.output.completion
            scored = await anyio.to_thread.run_sync(run.score, window, reply)
            return Score(
                value={"kl": scored.kl, "share": scored.share},
                answer=scored.question,
                explanation=scored.reason,
                metadata=to_builtins(asdict(scored)),
            )

        return score

    return Task(
        dataset=[_sample(window) for window in windows.values()],
        scorer=value_of_information(),
        metadata={"mode": "backtest", "stated_knowledge_cutoff": str(knowledge_cutoff)},
    )


def _sample(window: api.Task) -> Sample:
    system = [ChatMessageSystem(content=window.instructions)] if window.instructions else []
    return Sample(
        id=window.window_id,
        input=[*system, ChatMessageUser(content=window.message)],
        metadata={"event": window.event_id or f"market {window.market_id}"},
    )
