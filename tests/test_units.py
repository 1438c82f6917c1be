"""A key that a unit does not load is never found, however rightly the operator has stored it."""

import re
from pathlib import Path

import pytest
from msgspec.structs import fields

from cruxd.agents.llm.providers import _KEY_NAMES
from cruxd.daemon.config import settings  # noqa: F401  (defines every search table)
from cruxd.daemon.config.search import SearchTable

MODEL_KEYS = set(_KEY_NAMES.values())
SEARCH_KEYS = {
    field.default
    for table in SearchTable.__subclasses__()
    for field in fields(table)
    if field.name == "api_key_env" and field.default
}


@pytest.mark.parametrize(
    ("unit", "keys"),
    [("cruxd.service", MODEL_KEYS | SEARCH_KEYS), ("cruxd-worker@.service", MODEL_KEYS)],
)
def test_a_unit_loads_the_default_keys_of_the_services_that_it_calls(unit, keys):
    text = (Path(__file__).parents[1] / "systemd" / unit).read_text()
    loaded = set(re.findall(r"^LoadCredential=(\w+)", text, flags=re.M))
    assert loaded - {"CRUXD_WEBHOOK", "MQTT_PASSWORD", "NATS_PASSWORD"} == keys
