"""Pydantic AI, through its own instrumentation."""

from opentelemetry.metrics import NoOpMeterProvider
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings

from dueprocess._libraries.tracer import Provider

# An agent reports to one tracer. If that is the host's, its calls are still recorded at the model client.
if not Agent._instrument_default:
    Agent.instrument_all(InstrumentationSettings(tracer_provider=Provider(), meter_provider=NoOpMeterProvider()))
