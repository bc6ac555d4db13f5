"""Switching on the instrumentation of each library that the program imports, before or after `instrument`."""

import functools
import importlib
import sys
from types import ModuleType

from wrapt import register_post_import_hook

from dueprocess._log import logger, warn_once

_OI = "openinference.instrumentation"
_RECORDED = {
    "openai": ("openai", "OpenAI", f"{_OI}.openai", "OpenAIInstrumentor"),
    "anthropic": ("anthropic", "Anthropic", f"{_OI}.anthropic", "AnthropicInstrumentor"),
    "langchain": ("langchain_core", "__version__", f"{_OI}.langchain._tracer", "OpenInferenceTracer"),
    "openai-agents": (
        "agents",
        "add_trace_processor",
        f"{_OI}.openai_agents._processor",
        "OpenInferenceTracingProcessor",
    ),
    "pydantic-ai": ("pydantic_ai", "Agent", "pydantic_ai.models.instrumented", "InstrumentationSettings"),
}
"""By extra: the library, a name that tells it from an application's own, and its instrumentation's module and class."""

_NOT_RECORDED = {
    "google.genai": "openinference-instrumentation-google-genai",
    "groq": "openinference-instrumentation-groq",
    "litellm": "openinference-instrumentation-litellm",
    "mistralai": "openinference-instrumentation-mistralai",
    "cohere": "opentelemetry-instrumentation-cohere",
    "ollama": "opentelemetry-instrumentation-ollama",
}

_tried: set[str] = set()


@functools.cache
def watch_imports() -> None:
    """Imports none of the libraries, which take seconds to load."""
    for extra, (library, _, instrumentation, _) in _RECORDED.items():
        for module in (library, instrumentation):
            register_post_import_hook(functools.partial(_enable, extra), module)
    for module in _NOT_RECORDED:
        register_post_import_hook(functools.partial(_warn_not_recorded, module), module)


def _enable(extra: str, _: ModuleType) -> None:
    """Importing the module here that is named for an extra switches it on."""
    library, marker, module, name = _RECORDED[extra]
    if extra in _tried or not hasattr(sys.modules.get(library), marker):
        return
    if module in sys.modules and not hasattr(sys.modules[module], name):
        return  # the host is importing the instrumentation itself; its hook comes back here
    _tried.add(extra)
    try:
        importlib.import_module(f"{__name__}.{extra.replace('-', '_')}")
    except Exception as error:
        logger.debug("could not instrument %s", library, exc_info=True)
        warn_once(f"{library} is not recorded ({error}). To record it: pip install -U 'dueprocess[{extra}]'")


def _warn_not_recorded(module: str, _: ModuleType) -> None:
    warn_once(
        f"direct calls through {module} are not recorded. To record them, pip install {_NOT_RECORDED[module]} "
        "and point it at the service, as docs/opentelemetry.md shows."
    )
