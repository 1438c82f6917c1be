import re

import pytest

from cruxd.daemon.config.load import load_config
from cruxd.daemon.services.roster import Roster
from tests.support.shell import cruxd


def test_it_writes_a_configuration_that_loads_with_or_without_its_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "cruxd doctor" in cruxd("init").out
    path = tmp_path / "cruxd.toml"
    assert load_config(path).database_path == tmp_path / "cruxd.db"
    path.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", path.read_text()))
    config = load_config(path)
    assert config.models_in("generator") and config.models_in("resolver") and config.gdelt


def test_only_a_configuration_that_asks_for_them_gets_search_pages_and_the_wider_feeds(tmp_path):
    cruxd("init", "--config", path := tmp_path / "c.toml")
    new = load_config(path)
    assert new.pages
    assert new.gdelt and new.news.full_text and any("bls.gov" in feed.url for feed in new.feeds)
    path.write_text(path.read_text() + '[[feeds]]\nurl = "https://paper.example/rss"')
    assert len(load_config(path).feeds) == 1
    path.write_text("[news]")
    old = load_config(path)
    assert len(old.feeds) == 17 and not old.searches() and not old.news.full_text
    assert not old.pages


@pytest.mark.parametrize("provider", [None, "anthropic", "openai"])
def test_only_a_chosen_provider_gets_models_that_open_windows(tmp_path, provider):
    path = tmp_path / "c.toml"
    cruxd("init", "--config", path, *(["--provider", provider] if provider else []))
    config = load_config(path)
    roles = ["generator", "resolver", "screener"] if provider else ["screener"]
    assert [role for model in config.models for role in model.roles] == roles
    assert {model.provider for model in config.models} == {provider or "anthropic"}
    assert all(client.price(1, 1) for client in Roster(config, needs_keys=False).clients.values())


def test_it_never_overwrites(tmp_path):
    (path := tmp_path / "mine.toml").write_text("# mine")
    assert "exists already" in cruxd("init", "--config", path).mistake()
    assert path.read_text() == "# mine"


def test_a_missing_folder_is_named(tmp_path):
    assert "cannot write" in cruxd("init", "--config", tmp_path / "no" / "c.toml").mistake()
