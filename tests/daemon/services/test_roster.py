import pytest
from structlog.testing import capture_logs

from cruxd.agents import templates
from cruxd.daemon.app import open_context
from cruxd.daemon.cluster.messages import ModelIdentity
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state import ledger, models
from cruxd.state.calls import Attribution
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import UserError
from tests.support.tapes import START, config, model, view

URL = "http://127.0.0.1:1"  # registering calls nobody
PROMPT = templates.builtin("generator").text


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "x.db", "replay") as database:
        yield database


def register(db, *listed):
    roster = Roster(config(models=listed))
    roster.register(db, START)
    return roster


def test_a_model_is_retired_and_can_return_but_is_never_deleted(db):
    first = register(db, model("a", URL), model("b", URL)).generators["b"]
    with capture_logs() as logged:
        assert list(register(db, model("a", URL)).generators) == ["a"]
        register(db, model("a", URL))
    assert [(line["event"], line["model"]) for line in logged] == [("model_retired", "b")]
    assert models.registered(db)["b"].roles == ()
    assert register(db, model("a", URL), model("b", URL)).generators["b"] == first
    assert db.value("SELECT count(*) FROM registrations") == 4


@pytest.mark.parametrize("retired", [False, True])
@pytest.mark.parametrize(
    "change", [{"model": "x"}, {"provider": "vllm"}, {"max_tokens": 5}, {"reasoning": "high"}]
)
def test_a_name_cannot_come_to_mean_another_model(db, change, retired):
    register(db, model("a", URL))
    if retired:
        register(db)
    before = models.registered(db)
    with pytest.raises(UserError, match=f"a is registered with {next(iter(change))} = "):
        register(db, model("new", URL), model("a", URL) | change)
    assert models.registered(db) == before


def test_its_address_key_and_price_may_change(db):
    before = register(db, model("a", URL)).generators
    moved = model("a", "http://127.0.0.1:2") | {"input_price": 1, "output_price": 2}
    assert register(db, moved | {"api_key_env": "OTHER_KEY"}).generators == before


def test_a_name_cannot_come_to_mean_another_prompt(db, tmp_path):
    prompt = tmp_path / "mine.txt"
    prompt.write_text(PROMPT)
    register(db, model("a", URL) | {"prompt": str(prompt)})
    prompt.write_text(f"{PROMPT}\nBe bold.")
    with pytest.raises(UserError, match="registered with another prompt"):
        register(db, model("a", URL) | {"prompt": str(prompt)})


def test_an_upgrade_changes_the_prompt_of_new_names_only(db, monkeypatch):
    register(db, model("a", URL))
    register(db, model("a", URL, "screener"))
    monkeypatch.setattr(templates, "builtin", lambda name: Template(name, "A better prompt."))
    generators = register(db, model("a", URL), model("b", URL)).generators
    assert [each.template.text for each in generators.values()] == [PROMPT, "A better prompt."]


async def test_a_change_of_served_model_and_a_web_search_are_stored_and_warned_of(db):
    served = [("a-jan", False), ("a-jan", False), ("a-feb", False), ("a-feb", True)]
    replies = (ModelResponse("Hello.", served_model=name, searched_web=web) for name, web in served)
    host = ModelHost()
    host.add("a", lambda _: next(replies))
    async with serve(host) as url:
        settings = config(models=[model("a", url)])
        with capture_logs() as logged:
            for _ in served:  # each after a restart
                async with open_context(
                    Models(db, settings, Roster(settings), lambda: START)
                ) as ctx:
                    with ctx.model("a", Attribution("generate")) as asked:
                        await asked.chat(Template("t", "t"), "Greet.").say("Hello?")
    changed, searched = (line for line in logged if line["log_level"] == "warning")
    assert changed.items() >= {"event": "served_model_changed", "was": "a-jan"}.items()
    assert (changed["now"], searched["event"]) == ("a-feb", "web_search_seen")
    assert [(row["served_model"], row["searched_web"]) for row in view(db, "model_calls")] == served


@pytest.mark.parametrize(
    "option", [{"temperature": 0}, {"stream": True}, {"extra_body": {"top_p": 0.9}}]
)
def test_request_options_are_part_of_the_registration(db, option):
    plain, tuned = model("a", URL), model("a", URL) | option
    register(db, tuned)
    register(db, tuned)
    with pytest.raises(UserError, match="a name keeps its meaning"):
        register(db, plain)
    assert view(db, "model_settings")[0][next(iter(option))] is not None
    one, other = (ModelIdentity.of(config(models=[each]).models[0]) for each in (plain, tuned))
    assert one.queue != other.queue
    digest = db.value("SELECT digest FROM ledger WHERE kind = 'model_options'")
    assert digest == ledger.digest_of(db, "model_options", 1)
    db.execute("UPDATE model_options SET options = '{}'")
    assert digest != ledger.digest_of(db, "model_options", 1)


def test_a_configured_key_cannot_be_registered_as_an_extra_field(db, monkeypatch):
    monkeypatch.setenv("A_KEY", "open sesame")
    keyed = model("a", URL) | {"api_key_env": "A_KEY"}
    with pytest.raises(UserError, match="holds the value of A_KEY"):
        register(db, keyed, model("b", URL) | {"extra_body": {"user": "open sesame"}})
