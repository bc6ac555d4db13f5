"""The Anthropic client, through OpenInference."""

from weakref import WeakSet

from openinference.instrumentation.anthropic import AnthropicInstrumentor
from openinference.instrumentation.anthropic._wrappers import _WithTracer

from dueprocess._libraries.tracer import instrument_client

# Instrumenting points every wrapper on this list at the new tracer. The host's must stay its own, and ours ours.
hosts, _WithTracer._instances = _WithTracer._instances, WeakSet()
try:
    instrument_client(AnthropicInstrumentor)
finally:
    _WithTracer._instances = hosts
