"""The OpenAI Agents SDK, through OpenInference's trace processor. Its other processors stay as they are."""

import contextvars
from typing import Any

import agents
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.openai_agents._processor import OpenInferenceTracingProcessor

from dueprocess import _scope
from dueprocess._libraries.tracer import Tracer
from dueprocess._span import Span


class _Processor(OpenInferenceTracingProcessor):
    """OpenInference makes each span current. Here it does so in a copy of the context, which the host never sees."""

    def __init__(self) -> None:
        tracer: Any = OITracer(Tracer("openinference.instrumentation.openai_agents"), TraceConfig())
        super().__init__(tracer)
        self._contexts: dict[str, contextvars.Context] = {}

    def on_trace_start(self, trace: agents.Trace) -> None:
        super().on_trace_start(trace)
        if isinstance(root := self._root_spans.get(trace.trace_id), Span):
            root.conversation = root.conversation or getattr(trace, "group_id", None)

    def on_span_start(self, span: agents.Span[Any]) -> None:
        self._contexts[span.span_id] = context = contextvars.copy_context()
        context.run(super().on_span_start, span)
        if isinstance(ours := self._otel_spans.get(span.span_id), Span):
            ours.is_fallback = True  # the client's span also has the instructions, and a streamed chat's answer
            if isinstance(span.span_data, agents.AgentSpanData):  # a decision needs it before the span ends
                ours.set_attribute("agent.name", span.span_data.name)

    def on_span_end(self, span: agents.Span[Any]) -> None:
        if (context := self._contexts.pop(span.span_id, None)) is not None:
            context.run(super().on_span_end, span)

    def current_span(self) -> object:
        span = agents.get_current_span()
        return span and self._otel_spans.get(span.span_id)


_processor = _Processor()
agents.add_trace_processor(_processor)
_scope.locators.append(_processor.current_span)
