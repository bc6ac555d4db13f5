"""LangChain and LangGraph, through OpenInference's callback handler."""

from contextvars import ContextVar
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.schemas import Run
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.langchain._tracer import OpenInferenceTracer

from dueprocess import _scope
from dueprocess._libraries.tracer import Tracer, announced
from dueprocess._span import Span
from dueprocess._values import to_json

_THREAD_KEYS = ("session_id", "conversation_id", "thread_id")


class _Handler(OpenInferenceTracer):
    """OpenInference describes a span when it ends. What other spans need to know is added here, as it starts."""

    run_inline = True  # in the caller's context, also for async calls

    def _start_trace(self, run: Run) -> None:  # type: ignore[override]
        super()._start_trace(run)
        if not isinstance(span := self.get_span(run.id), Span):
            return
        metadata = run.extra.get("metadata") or {}
        thread = next((str(metadata[key]) for key in _THREAD_KEYS if metadata.get(key) is not None), None)
        span.conversation = span.conversation or thread
        if run.run_type == "tool":
            span.attributes |= {"openinference.span.kind": "TOOL", "tool.name": run.name}
            span.set_attribute("gen_ai.tool.call.id", run.extra.get("tool_call_id"))
            span.set_attribute("gen_ai.tool.call.arguments", to_json(run.inputs))  # it drops a lone argument's name
        elif run.run_type in ("llm", "chat_model"):
            waiting = (slot for slot in announced.get() if slot and slot[0].is_recording())
            announced.set(([span], *waiting))

    def _on_llm_new_token(self, run: Run, *args: Any, **kwargs: Any) -> None:
        """The request has been sent, so a client call that comes while the stream is read is another one."""
        span = self.get_span(run.id)
        for slot in announced.get():
            if slot and slot[0] is span:
                slot.clear()

    def current_span(self) -> object:
        callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
        run_id = getattr(callbacks, "parent_run_id", None)
        return run_id and self.get_span(run_id)


# A handler of our own, where the instrumentor would stand aside for the host's.
_tracer: Any = OITracer(Tracer("openinference.instrumentation.langchain"), TraceConfig())
_handler = _Handler(_tracer, separate_trace_from_runtime_context=False)
register_configure_hook(ContextVar("dueprocess.langchain", default=_handler), inheritable=True)
_scope.locators.append(_handler.current_span)
