"""What every table of the configuration is made of."""

from typing import Any

from msgspec import Meta, Struct


def about(meaning: str, low: float | None = None, high: float | None = None, **limits: Any) -> Meta:
    return Meta(description=meaning, ge=low, le=high, **limits)


class SettingsTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
