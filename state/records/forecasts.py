"""The ways in which a forecast is asked for."""

from typing import Literal, TypeAlias

NewsMode: TypeAlias = Literal["no_news", "brief", "naive_rag", "agentic_rag"]
ForecastMode: TypeAlias = NewsMode | Literal["crux"]
