"""A model's registration, and what is known of each provider without importing its library."""

import json
import math
import re
from datetime import date
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import urlsplit

from msgspec import Meta, field

from cruxd.agents.llm.extra_body import check_extra_body, fixes_reply
from cruxd.state.records.benchmark import Role, Template
from cruxd.state.records.rules import MOST_SAMPLES
from cruxd.state.records.settings import SettingsTable, about

Provider: TypeAlias = Literal[
    "anthropic",
    "openai",
    "google",
    "together",
    "openrouter",
    "vllm",
    "ollama",
    "openai-compatible",
    "http",
]
Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

# An outside entrant gets data and no prompt. This stands where a generator has its template.
ENTRANT_PROTOCOL = Template("entrant", "The entrant protocol, version 1.")

_URLS: dict[Provider, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com",
    "together": "https://api.together.xyz/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "vllm": "http://127.0.0.1:8000/v1",
    "ollama": "http://127.0.0.1:11434/v1",
}
_KEY_NAMES: dict[Provider, str] = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "google": "GOOGLE_API_KEY",
    "together": "TOGETHER_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}
# These two libraries add the version to the path themselves.
_VERSIONS: dict[Provider, str] = {"anthropic": "/v1", "google": "/v1beta"}
_SEARCHES_BY_DESIGN = re.compile(
    r":online\b|-search-(preview|api)\b|deep-?research|(^|/)sonar\b|^perplexity/|^groq/compound",
    re.IGNORECASE,
)


class ModelSettings(SettingsTable, frozen=True, kw_only=True):
    name: Annotated[str, about("The name on the scoreboard.", max_length=100)]
    provider: Annotated[Provider, about("Who serves the model, and so its protocol.")]
    model: Annotated[str, about("The provider's id for the model.", max_length=500)] = ""
    base_url: Annotated[
        str | None, about("Where the model is served, if not at the usual address.")
    ] = None
    api_key_env: Annotated[str | None, about("The name of the key.")] = None
    max_tokens: Annotated[int, about("The longest reply, reasoning included.", 1, 1_000_000)] = (
        16000
    )
    reasoning: Annotated[Effort | None, about("Unset, the provider chooses.")] = None
    temperature: Annotated[
        Annotated[float, Meta(ge=0, le=2)] | None,
        Meta(description="Unset, the provider chooses."),
    ] = None
    stream: Annotated[
        bool, Meta(description="Ask for the reply as a stream, which some models require.")
    ] = False
    extra_body: Annotated[
        dict[str, Any], Meta(description="Further fields for each request, such as `top_p`.")
    ] = field(default_factory=dict)
    max_tokens_field: Annotated[
        Literal["max_tokens", "max_completion_tokens"] | None,
        Meta(description="What a Chat Completions server calls the limit, if cruxd guesses wrong."),
    ] = None
    roles: Annotated[tuple[Role, ...], about("What the model is used for.")] = ("generator",)
    prompt: Annotated[str | None, about("The path of a generator template of your own.")] = None
    samples: Annotated[
        int,
        about("How many cruxes a generator writes in a window.", 1, MOST_SAMPLES),
    ] = 1
    knowledge_cutoff: Annotated[
        date | None, about("The last day of its training data. `cruxd backtest` needs it.")
    ] = None
    input_price: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        about("Dollars per million input tokens, if not the list price."),
    ] = None
    output_price: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        about("The same for output tokens."),
    ] = None
    cache_read_price: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        about("Dollars per million tokens read from the provider's cache, if not `input_price`."),
    ] = None
    cache_write_price: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        about("The same for tokens written to it."),
    ] = None
    concurrency: Annotated[int, about("The most requests in flight at once.", 1, 256)] = 4
    timeout_seconds: Annotated[
        Annotated[float, Meta(gt=0, le=3600)] | None,
        about("How long one request may take. Unset, 600, or 3,600 for an entrant."),
    ] = None
    remote: Annotated[
        bool, about("Leave its calls to `cruxd worker`; the daemon then needs no key.")
    ] = False

    def __post_init__(self) -> None:
        if self.is_entrant:
            self._check_entrant()
        elif not self.model:
            raise ValueError("this [[models]] has no model; add one")
        for key, text in (("name", self.name), ("model", self.model or self.name)):
            if not text or text != text.strip() or not text.isprintable():
                raise ValueError(f"{key} must be printable text, with no space at either end")
        if not self.roles:
            raise ValueError('roles is empty; give at least one, such as "generator"')
        if (
            "generator" in self.roles
            and not self.is_entrant
            and _SEARCHES_BY_DESIGN.search(self.model)
        ):
            raise ValueError(
                f"{self.model} searches the web, and generators may see only the brief; "
                "choose a model without search"
            )
        self._check_address()
        check_extra_body(self.extra_body)
        if self.samples > 1:
            self._check_samples()
        # The value is not repeated: the usual mistake is to paste the key itself.
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("api_key_env must be the name of a variable, not the key itself")
        prices = [price for price in (self.input_price, self.output_price) if price is not None]
        if len(prices) == 1:
            raise ValueError("only one of input_price and output_price is set; give both")
        if not all(map(math.isfinite, prices)):
            raise ValueError("input_price and output_price must be finite")
        for price in (self.cache_read_price, self.cache_write_price):
            if price is not None and not (prices and math.isfinite(price)):
                raise ValueError("a cache price must be finite, and needs input_price beside it")

    def _check_samples(self) -> None:
        if fixed := "temperature" if self.temperature == 0 else fixes_reply(self.extra_body):
            raise ValueError(f"its {fixed} would make all samples the same; remove it, or samples")

    def _check_entrant(self) -> None:
        if set(self.roles) != {"generator"}:
            raise ValueError('an outside entrant only writes cruxes; set roles = ["generator"]')
        if not self.api_key_env:
            raise ValueError(
                "an outside entrant needs api_key_env, for the key that signs requests"
            )
        if self.remote:
            raise ValueError("an outside entrant is asked by the daemon itself; remove remote")
        if self.prompt:
            raise ValueError("an outside entrant is sent data and no prompt; remove prompt")
        if self.options:
            raise ValueError("an outside entrant takes no temperature, stream or extra_body")

    def _check_address(self) -> None:
        if self.base_url is None:
            if self.provider not in _URLS:
                raise ValueError(
                    f'{self.provider} needs a base_url, such as "http://127.0.0.1:8080/v1"'
                )
            return
        try:
            parts = urlsplit(self.base_url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or " " in self.base_url or not self.base_url.isprintable():
            raise ValueError('base_url must be an address such as "http://127.0.0.1:8080/v1"')
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("base_url holds a password or a query; give keys by api_key_env")

    @property
    def is_entrant(self) -> bool:
        return self.provider == "http"

    @property
    def options(self) -> str:
        """Its `temperature`, `stream` and `extra_body`, as registered; "" if none is set."""
        temperature = None if self.temperature is None else float(self.temperature)
        options = {
            "temperature": temperature,
            "stream": self.stream or None,
            "extra_body": self.extra_body or None,
        }
        chosen = {key: value for key, value in options.items() if value is not None}
        return json.dumps(chosen, sort_keys=True) if chosen else ""

    @property
    def timeout(self) -> float:
        return self.timeout_seconds or (3600 if self.is_entrant else 600)

    @property
    def url(self) -> str:
        url = (self.base_url or _URLS[self.provider]).rstrip("/")
        return url.removesuffix(_VERSIONS.get(self.provider, ""))

    @property
    def key_name(self) -> str | None:
        """The variable to read the key from. A provider's usual one serves its own host alone."""
        if self.api_key_env or self.provider not in _KEY_NAMES:
            return self.api_key_env
        at_home = urlsplit(self.url)[:2] == urlsplit(_URLS[self.provider])[:2]
        return _KEY_NAMES[self.provider] if at_home else None

    @property
    def key_required(self) -> bool:
        """Whether a request without a key is sure to fail. Self-hosted servers often ask none."""
        return self.is_entrant or (self.provider in _KEY_NAMES and self.key_name is not None)
