"""What a model's tokens cost. An unknown price is None, never zero."""

from cruxd.agents.llm.providers import ModelSettings

_SELF_HOSTED = ("vllm", "ollama")


def price(
    settings: ModelSettings,
    input_tokens: int,
    output_tokens: int,
    *,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> float | None:
    """Dollars, at the configured price or else the list price. Input includes cached tokens."""
    if settings.input_price is not None and settings.output_price is not None:
        millionths = input_tokens * settings.input_price + output_tokens * settings.output_price
        for tokens, cached_price in (
            (cache_read_tokens, settings.cache_read_price),
            (cache_write_tokens, settings.cache_write_price),
        ):
            if cached_price is not None:
                millionths += tokens * (cached_price - settings.input_price)
        return max(millionths, 0) / 1e6
    if settings.provider in _SELF_HOSTED:
        return None

    from genai_prices import Usage, calc_price  # slow to import; its table is bundled

    try:
        usage = Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
        )
        if settings.provider == "openai-compatible":
            listed = calc_price(usage, settings.model, provider_api_url=settings.url)
        else:
            listed = calc_price(usage, settings.model, provider_id=settings.provider)
    except (LookupError, ValueError):
        return None
    return float(listed.total_price)
