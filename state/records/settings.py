"""What every table of the configuration is made of."""

from msgspec import Meta, Struct


def about(description: str, low: float | None = None, high: float | None = None) -> Meta:
    return Meta(description=description, ge=low, le=high)


class SettingsTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
