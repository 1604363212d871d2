"""One module for each provider API, and the dialect for each `api` that a provider can name."""

from collections.abc import Mapping

from ...config.specs import Api
from . import anthropic, gemini, openai_chat, openai_responses
from .base import Dialect

DIALECTS: Mapping[Api, Dialect] = {
    "openai": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
