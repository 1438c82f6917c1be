"""The configured models: their clients, their roles, and their place in the register."""

from pathlib import Path

import structlog

from cruxd.agents import templates
from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ENTRANT_PROTOCOL, ModelSettings
from cruxd.daemon.config.secrets import find_secret, require_secret
from cruxd.daemon.config.settings import Config
from cruxd.state import models
from cruxd.state.database import Database
from cruxd.state.models import Identity, Registration
from cruxd.state.records.benchmark import Role, Template
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant
from cruxd.streams.encoding import read_text

log = structlog.get_logger()


class Roster:
    """Making one reads keys and templates, so that a mistake shows before anything is written."""

    def __init__(
        self, config: Config, *, needs_keys: bool = True, has_workers: bool = False
    ) -> None:
        """Only the live daemon has workers. Any other command calls a remote model itself."""
        self._config = config
        self._has_workers = has_workers and config.nats is not None
        for settings in config.models:
            _own_template(settings)
            _check_holds_no_key(settings, config)
        self.clients = {m.name: Client(m, self._key(m, needs_keys)) for m in config.models}
        self.generators: dict[str, Registration] = {}
        counts_dollars = config.budget.dollars is not None or config.study
        for name, client in self.clients.items():
            if counts_dollars and client.price(1, 1) is None:
                raise UserError(
                    f"the price of {name} is unknown, so the budget in dollars cannot be kept; "
                    "set its input_price and output_price (0 if it is free)"
                )

    @property
    def has_generator(self) -> bool:
        """Whether windows need news enough for a brief."""
        return bool(self.generators)

    def judge(self, role: Role, resolver: str | None = None) -> str | None:
        """The first model listed for a role. Failing that, `resolver` or the first resolver."""
        listed = (model.name for model in self._config.models_in(role))
        return next(listed, resolver) or (None if role == "resolver" else self.judge("resolver"))

    def changes(self, db: Database) -> list[tuple[Identity, tuple[Role, ...], Template | None]]:
        """What the register lacks. Raises UserError if a name would change its meaning."""
        known = models.registered(db)
        changes: list[tuple[Identity, tuple[Role, ...], Template | None]] = []
        for settings in self._config.models:
            before = known.get(settings.name)
            identity = identity_of(settings, before)
            roles = tuple(sorted(set(settings.roles)))
            asks = "generator" in roles or (before and before.template)
            template = template_for(settings, before) if asks else None
            if before is None or (before.roles, before.samples) != (roles, settings.samples):
                changes.append((identity, roles, template))
        for name, before in known.items():
            if before.roles and name not in self.clients:
                changes.append((before.identity, (), before.template))
        return changes

    def register(self, db: Database, now: Instant) -> None:
        """Bring the register into line, all or nothing. A model no longer listed is retired."""
        changes = self.changes(db)
        samples = {model.name: model.samples for model in self._config.models}
        with db.transaction():
            for identity, roles, template in changes:
                models.register(db, identity, roles, template, now, samples.get(identity.name, 1))
        for identity, roles, _ in changes:
            if roles:
                log.info("model_registered", model=identity.name, roles=list(roles))
            else:
                log.warning("model_retired", model=identity.name)
        self.generators = {
            name: entry
            for name, entry in models.registered(db).items()
            if "generator" in entry.roles
        }

    async def aclose(self) -> None:
        for client in self.clients.values():
            await client.aclose()

    def _key(self, settings: ModelSettings, needs_keys: bool) -> str | None:
        if settings.key_name is None or (settings.remote and self._has_workers):
            return None
        idle = "generator" not in settings.roles and not self._config.models_in("resolver")
        idle = idle and settings.name not in self._config.forecasters()
        idle = idle and settings.name not in self._config.assessors()
        if needs_keys and settings.key_required and not idle:
            return require_secret(settings.key_name, f"the model {settings.name}")
        return find_secret(settings.key_name)


class GuestRoster(Roster):
    """For a command that calls a model while the daemon is stopped. No model's roles change."""

    def register(self, db: Database, now: Instant) -> None:
        """A name that signs a verdict must keep its meaning, so a new one is entered, roleless."""
        known = models.registered(db)
        with db.transaction():
            for settings in self._config.models:
                identity = identity_of(settings, known.get(settings.name))
                if settings.name not in known:
                    models.register(db, identity, (), None, now)


def template_for(settings: ModelSettings, before: Registration | None) -> Template:
    """With no prompt named, the registered one stays: an upgrade must not change the question."""
    own, kept = _own_template(settings), before.template if before else None
    if own and kept and own.digest != kept.digest:
        raise UserError(
            f"{settings.name} was registered with another prompt than {settings.prompt}; "
            "restore that one, or register the new prompt under a new name"
        )
    usual = ENTRANT_PROTOCOL if settings.is_entrant else templates.builtin("generator")
    return kept or own or usual


def _check_holds_no_key(settings: ModelSettings, config: Config) -> None:
    """Catches a key that does not look like one, if it is the key of a configured model."""
    for name in {model.key_name for model in config.models} if settings.extra_body else ():
        if name and (key := find_secret(name)) and len(key) >= 8 and key in settings.options:
            raise UserError(
                f"the extra_body of {settings.name} holds the value of {name}, and would be "
                "stored; remove it"
            )


def _own_template(settings: ModelSettings) -> Template | None:
    if not settings.prompt:
        return None
    path = Path(settings.prompt)
    return templates.custom(path.name, read_text(path))


def identity_of(settings: ModelSettings, before: Registration | None) -> Identity:
    identity = Identity(*(getattr(settings, field) for field in Identity.__struct_fields__))
    for field in Identity.__struct_fields__:
        if before and (was := getattr(before.identity, field)) != getattr(identity, field):
            stated = f"{field} = {was!r}"
            if field == "options":
                stated = f"the options {was}" if was else "no temperature, stream or extra_body"
            raise UserError(
                f"{settings.name} is registered with {stated}, and a name keeps its "
                f"meaning; restore that, or give the new {field} a new name"
            )
    return identity
