"""The SDK's own tracer provider. It is never the global one, so a host's tracing and ours cannot disturb each other."""

from collections.abc import Callable, Mapping

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import INVALID_SPAN, Span, set_span_in_context
from opentelemetry.util.types import AttributeValue

from dueprocess._log import warn_once


class _Outlet(SpanProcessor):
    """Hands each finished span to the destination that `instrument` chose last."""

    send: Callable[[ReadableSpan], None] | None = None

    def on_end(self, span: ReadableSpan) -> None:
        if self.send:
            self.send(span)


outlet = _Outlet()

# Each limit is spelled out, or the host's OTEL_* variables would apply.
provider = TracerProvider(
    sampler=ALWAYS_ON,
    resource=Resource.get_empty(),
    shutdown_on_exit=False,
    span_limits=SpanLimits(
        max_attributes=SpanLimits.UNSET,
        max_events=SpanLimits.UNSET,
        max_span_attributes=SpanLimits.UNSET,
        max_event_attributes=SpanLimits.UNSET,
        max_attribute_length=SpanLimits.UNSET,
        max_span_attribute_length=SpanLimits.UNSET,
    ),
)
provider.add_span_processor(outlet)
_tracer = provider.get_tracer("dueprocess")


def start(name: str, parent: Span, attributes: Mapping[str, AttributeValue]) -> Span:
    if outlet.send is None:
        warn_once("nothing is recorded until dueprocess.instrument() is called.")
        return INVALID_SPAN
    return _tracer.start_span(name, set_span_in_context(parent, Context()), attributes=attributes)
