import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cruxd.cli.commands.try_model import try_model
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from tests.support.judged_week import judge
from tests.support.tapes import answer

EXAMPLE = Path(__file__).parents[3] / "examples" / "entrant.py"


@pytest.fixture(scope="module")
def example_url():
    command, env = [sys.executable, EXAMPLE, "0"], os.environ | {"ENTRANT_SECRET": "right-secret-1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as example:
        yield example.stdout.readline().strip()
        example.terminate()


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(provider, url, secret="none", name="a", role="generator"):
        Path("cruxd.toml").write_text(
            f'[[models]]\nname = "a"\nmodel = "a"\nprovider = "{provider}"\n'
            f'base_url = "{url}"\napi_key_env = "A_KEY"\nroles = ["{role}"]\n'
        )
        result = CliRunner().invoke(try_model, [name], env={"A_KEY": secret})
        assert os.listdir() == ["cruxd.toml"]  # noqa: PTH208
        return result

    return run


def test_the_example_entrant_answers_a_signed_request(attempt, example_url):
    result = attempt("http", example_url, "right-secret-1")
    assert result.exit_code == 0
    assert "Will officials announce a decision" in result.output


def test_the_example_entrant_refuses_another_secret(attempt, example_url):
    result = attempt("http", example_url, "wrong-secret-1")
    assert result.exit_code == 1
    assert "answered 401" in result.output


@pytest.mark.parametrize(
    ("reply", "status", "shown"),
    [(answer(), 0, "Does the senate vote"), (ModelResponse("Hard to say."), 1, "holds no crux")],
)
async def test_a_model_is_tried_as_a_generator(attempt, reply, status, shown):
    host = ModelHost()
    host.add("a", lambda _: reply)
    async with serve(host) as url:
        result = await asyncio.to_thread(attempt, "openai-compatible", f"{url}/v1")
    assert (result.exit_code, host.requests) == (status, 1)
    assert shown in result.output


def test_an_unknown_name_gets_the_nearest(attempt, example_url):
    assert "the nearest is 'a'" in str(attempt("http", example_url, name="A").exception)


@pytest.mark.parametrize(
    ("role", "respond", "status", "shown"),
    [
        ("resolver", judge(), 0, "As the resolver, it ruled"),
        ("screener", lambda _: ModelResponse('{"may_settle": [4]}'), 0, "with the deciding one"),
        ("verifier", stand_ins.verifier, 0, "verified a verdict as Yes"),
        ("forecaster", lambda _: ModelResponse('{"probability": 0.3}'), 0, "probability of 0.3"),
        ("forecaster", lambda _: answer(), 1, "no probability"),
        ("resolver", lambda _: ModelResponse("<tool_call>search_news"), 1, "tool-call parser"),
    ],
)
async def test_a_model_is_tried_in_its_own_role(attempt, role, respond, status, shown):
    host = ModelHost()
    host.add("a", respond)
    async with serve(host) as url:
        result = await asyncio.to_thread(attempt, "openai-compatible", f"{url}/v1", role=role)
    assert result.exit_code == status
    assert shown in " ".join(result.output.split())
