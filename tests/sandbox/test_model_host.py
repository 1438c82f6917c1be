"""The host's own behaviour. The client's tests hold its four formats to the real libraries."""

import aiohttp
import pytest

from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve

ASK = {"model": "echo", "messages": [{"role": "user", "content": "12345678"}]}


@pytest.fixture
def host():
    host = ModelHost()
    host.add("echo", lambda prompt: ModelResponse(prompt.said[-1] * 2))
    return host


@pytest.fixture
async def post(host):
    async with serve(host) as url, aiohttp.ClientSession() as session:

        async def post(body):
            async with session.post(f"{url}/v1/chat/completions", json=body) as reply:
                return reply.status, await reply.json()

        yield post


async def test_usage_follows_the_length_of_the_text(post):
    _, body = await post(ASK)
    assert body["choices"][0]["message"]["content"] == "12345678" * 2
    assert body["usage"] == {"prompt_tokens": 2, "completion_tokens": 4, "total_tokens": 6}


async def test_it_can_go_down_and_come_back(host, post):
    host.down = True
    assert (await post(ASK))[0] == 503
    host.down = False
    assert (await post(ASK))[0] == 200


@pytest.mark.parametrize(
    ("body", "status"), [(ASK | {"model": "other"}, 404), ({"model": "echo"}, 400), ([], 400)]
)
async def test_a_wrong_request_is_refused(post, body, status):
    assert (await post(body))[0] == status
