import msgspec
import pytest

from cruxd.agents.llm.providers import ModelSettings


def settings(**changes):
    return msgspec.convert(
        {"name": "m", "provider": "openai", "model": "x"} | changes, ModelSettings
    )


@pytest.mark.parametrize(
    ("changes", "key_name", "required"),
    [
        ({}, "OPENAI_API_KEY", True),
        ({"base_url": "https://api.openai.com/v1/"}, "OPENAI_API_KEY", True),
        ({"base_url": "http://api.openai.com/v1"}, None, False),
        ({"base_url": "https://api.openai.com.example.org/v1"}, None, False),
        ({"base_url": "http://127.0.0.1:1/v1", "api_key_env": "PROXY_KEY"}, "PROXY_KEY", True),
        ({"provider": "openai-compatible", "base_url": "http://127.0.0.1:1/v1"}, None, False),
        ({"provider": "vllm", "api_key_env": "LOCAL_KEY"}, "LOCAL_KEY", False),
    ],
)
def test_a_usual_key_serves_only_its_own_host(changes, key_name, required):
    assert (settings(**changes).key_name, settings(**changes).key_required) == (key_name, required)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"provider": "openai-compatible"}, "needs a base_url"),
        ({"base_url": "localhost:8080"}, "must be an address"),
        ({"base_url": "http://localhost:port"}, "must be an address"),
        ({"base_url": "http://me:secret@localhost"}, "password or a query"),
        ({"base_url": "http://localhost/v1?key=secret"}, "password or a query"),
        ({"api_key_env": "sk-secret"}, "not the key itself"),
        ({"name": "two\nlines"}, "name must be printable"),
        ({"model": ""}, "has no model"),
        ({"model": "a\n"}, "model must be printable"),
        ({"provider": "http", "base_url": "http://127.0.0.1:1"}, "needs api_key_env"),
        ({"provider": "http", "roles": ["resolver"]}, "only writes cruxes"),
        ({"roles": []}, "at least one"),
        ({"input_price": 1}, "give both"),
        ({"input_price": 1, "output_price": float("inf")}, "finite"),
        ({"input_price": -1, "output_price": 1}, ">= 0"),
    ],
)
def test_mistakes_are_named_without_repeating_secrets(changes, words):
    with pytest.raises(msgspec.ValidationError, match=words) as caught:
        settings(**changes)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "model", ["openai/gpt-6-sol:online", "gpt-4o-search-preview", "sonar-pro", "perplexity/sonar"]
)
def test_a_model_that_searches_cannot_generate(model):
    with pytest.raises(msgspec.ValidationError, match="searches the web"):
        settings(model=model)
    assert settings(model=model, roles=["resolver"]).roles == ("resolver",)


def test_research_in_a_name_is_not_search():
    assert settings(model="nousresearch/hermes-4").roles == ("generator",)


def with_extra(**fields):
    return ModelSettings(name="m", provider="vllm", model="m", extra_body=fields)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"api_key": "hunter2"}, "secret"),
        ({"auth": {"accessToken": "hunter2"}}, "secret"),
        ({"user": "sk-hunter2"}, "secret"),
        ({"user": ["hunter2hunter2hunter2hunter2"]}, "secret"),
        ({"hunter2hunter2hunter2hunter2": 1}, "secret"),
        ({"via": "https://me:hunter2@example.org"}, "secret"),
        ({"plugins": [{"id": "web"}]}, "search"),
        ({"web_search_options": {}}, "search"),
        ({"parameters": {"enableSearch": True}}, "search"),
        ({"disable_search": False}, "search"),
        ({"google": {"tools": [{"urlContext": {}}]}}, "search"),
        ({"variant": "a/b:online"}, "search"),
        ({"models": ["another"]}, "cruxd sets"),
        ({"generationConfig": {"maxOutputTokens": 9}}, "cruxd sets"),
        ({"top_p": float("nan")}, "JSON"),
    ],
)
def test_extra_fields_hold_no_secret_search_or_other_model(fields, why):
    with pytest.raises(ValueError, match=why) as caught:
        with_extra(**fields)
    assert "hunter2" not in str(caught.value)


def test_ordinary_extra_fields_are_registered_in_one_spelling():
    fields = {
        "chat_template_kwargs": {"enable_thinking": False},
        "enable_search": False,
        "provider": {"order": ["deepinfra/fp8"], "require_parameters": True},
        "stop_token_ids": [2],
        "reasoning": {"max_tokens": 2000},
    }
    assert with_extra(**fields).options == with_extra(**dict(reversed(fields.items()))).options
    assert with_extra().options == ""
