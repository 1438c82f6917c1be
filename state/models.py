"""Registrations. A model can be retired, but never deleted, and its name keeps its meaning."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from cruxd.state import ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Role, Template
from cruxd.state.records.times import Instant


class Identity(Struct, frozen=True):
    name: str
    provider: str
    model: str
    max_tokens: int | None = None
    reasoning: str | None = None
    options: str = ""  # its temperature, stream and extra_body, as JSON


class Registration(Struct, frozen=True):
    model_id: int
    identity: Identity
    roles: tuple[Role, ...]
    template: Template | None  # fixed from its first day as a generator
    samples: int = 1  # the cruxes that it writes in each new window


def registered(db: Database) -> dict[str, Registration]:
    """Every model there has ever been, by name, with the roles that it has now."""
    rows = db.rows(
        """SELECT m.*, coalesce(o.options, ''), r.roles, t.name, t.text, coalesce(s.samples, 1)
        FROM models m
        LEFT JOIN model_options o ON o.id = m.id
        JOIN registrations r ON r.id = (SELECT max(id) FROM registrations WHERE model_id = m.id)
        LEFT JOIN sample_counts s ON s.id = r.id
        LEFT JOIN templates t ON t.digest = r.template ORDER BY m.id"""
    )
    return {
        identity[0]: Registration(
            model_id,
            Identity(*identity),
            msgspec.json.decode(roles, type=tuple[Role, ...]),
            None if text is None else Template(name, text),
            samples,
        )
        for model_id, *identity, roles, name, text, samples in rows
    }


def prompts(db: Database) -> dict[str, Template]:
    """The templates of the models that were asked for cruxes, the first registered first."""
    return {
        name: entry.template
        for name, entry in registered(db).items()
        if entry.template and entry.identity.provider not in ("http", "recorded")
    }


def register(
    db: Database,
    identity: Identity,
    roles: Iterable[Role],
    template: Template | None,
    now: Instant,
    samples: int = 1,
) -> int:
    """Give a model, new or known, these roles from now on. Returns its id."""
    with db.transaction():
        model_id: int = db.value("SELECT id FROM models WHERE name = ?", identity.name)
        model_id = model_id or _add(db, identity, now)
        registration_id = db.insert(
            "registrations",
            model_id=model_id,
            roles=to_json(sorted(roles)),
            template=template and keep_template(db, template),
            at=now,
        )
        ledger.append(db, "registration", registration_id, now)
        if samples > 1:
            db.insert("sample_counts", id=registration_id, samples=samples)
            ledger.append(db, "samples", registration_id, now)
    return model_id


def _add(db: Database, identity: Identity, now: Instant) -> int:
    columns = msgspec.structs.asdict(identity)
    options = columns.pop("options")
    model_id = db.insert("models", **columns)
    if options:
        db.insert("model_options", id=model_id, options=options)
        ledger.append(db, "model_options", model_id, now)
    return model_id


def keep_template(db: Database, template: Template) -> str:
    digest = template.digest
    sql = "INSERT OR IGNORE INTO templates VALUES (?, ?, ?)"
    db.execute(sql, digest, template.name, template.text)
    return digest
