"""Runs the Inspect task in a process of its own, since Inspect changes logging and the loop."""

import json
import sys

import pytest
from inspect_ai import eval as evaluate
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from cruxd import api
from cruxd.api.inspect_task import cruxbench

db, reply = sys.argv[1:]
with pytest.raises(api.Error, match="knowledge_cutoff"):
    cruxbench(db, None)
outputs = [ModelOutput.from_content("mockllm", text) for text in (reply, "Hard to say.")]
for output in outputs:
    output.usage = ModelUsage()  # or the mock would download a tokenizer to count with
model = get_model("mockllm/model", custom_outputs=outputs)
(log,) = evaluate(cruxbench(db, "2031-02-28"), model=model, display="none")
assert log.status == "success", log.error
print(json.dumps({score.name: score.metrics["mean"].value for score in log.results.scores}))
