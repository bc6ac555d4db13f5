"""Stopping a call: what `@tool` and each framework's hook do before a tool runs, and after."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from dueprocess import _attributes, _scope
from dueprocess._history import KEPT_BY_PROVIDER, Histories, is_nested
from dueprocess._log import Guard, logger
from dueprocess._messages import entries, gap_entry, result_entry
from dueprocess._span import CONVERSATION, Span
from dueprocess._values import describe, json_object, to_json, to_text

if TYPE_CHECKING:
    from dueprocess._decisions import Decisions

decisions: "Decisions | None" = None
"""`instrument` sets it. While it is None, nothing here is used."""

histories = functools.cache(Histories)

allowed: ContextVar[list[str] | None] = ContextVar("dueprocess.allowed", default=None)
"""The name of the tool that a framework's hook has just allowed, until `@tool` on its function takes it."""

latest_span: ContextVar[Span | None] = ContextVar("dueprocess.latest_span", default=None)
"""The last that a library started here. It may be a model call whose reply is still streaming."""

_PAUSES = frozenset({"GraphBubbleUp", "ApprovalRequired", "CallDeferred"})
"""Exceptions with which a tool waits for a person, and has no result yet."""


def supply(block: Span, messages: Any) -> None:
    """Take the earlier turns, or None, from a run that is being entered."""
    with histories().of(block) as history:
        history.is_supplied = messages is not None
        if history.is_supplied:
            given = entries(json.loads(to_json(messages)))
            if messages and not given:
                raise ValueError("history has no chat messages")
            history.supply(given)


class Call:
    """One call of a tool. Make it where the tool would run, which tells its run.

    `messages` is a framework's own view of the conversation, and `span` is the one that `@tool` records.
    """

    def __init__(
        self, tool: str, arguments: str, call_id: str | None, messages: Any = None, span: Span | None = None
    ) -> None:
        self._tool, self._arguments, self._id, self._messages = tool, arguments, call_id, messages
        self.is_kept_by_provider = False
        self._is_decorated = span is not None
        here = _scope.current()
        if span is None and here and here.tool == tool and here.is_recording():
            span = here
        named = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id, "gen_ai.tool.call.arguments": arguments}
        self._span = span or Span(tool, named, here, here.run if here else {})  # a new one is never sent
        latest = latest_span.get()
        is_streaming = latest and latest.is_recording() and latest.is_model_call and "input.value" in latest.attributes
        self._stream = latest if is_streaming and latest and latest.run == self._span.run else None

    def decide(self) -> str | None:
        """The text for the model if the call must not run. It waits for the service."""
        from dueprocess._decisions import unchecked

        assert decisions
        try:
            denial = decisions.denial(*self._question(decisions))
        except Exception as error:
            logger.warning("dueprocess: could not ask about %s (%s).", self._tool, type(error).__name__)
            logger.debug("could not ask for a decision", exc_info=True)
            denial = None if decisions.fails_open else unchecked("the question could not be put")
        if denial:
            self.finish(denial, is_error=True)
        return denial

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a framework's tool that was allowed."""
        token = allowed.set([self._tool])
        try:
            yield
        except Exception as error:
            if _PAUSES.isdisjoint(kind.__name__ for kind in type(error).__mro__):
                self.finish(describe(error), is_error=True)
            raise
        finally:
            allowed.reset(token)

    def finish(self, result: Any, *, is_error: bool = False) -> None:
        """Keep its result for the calls that come before the model is next asked."""
        with Guard("keep a run's history"), histories().of(self._span) as history:
            message = {"role": "tool", "tool_call_id": self._id, "content": to_text(result), "is_error": is_error}
            entry = result_entry(self._id or "", message)
            entry.is_own = self._is_decorated  # a framework's own form of the result is the better one
            if any(each.call_id == self._id for each in history.entries):
                history.entries.append(entry)

    def _question(self, decisions: "Decisions") -> tuple[dict[str, Any], str | None]:
        span, settings = self._span, decisions.settings
        arguments = json_object(self._arguments) or self._arguments
        known = entries(json.loads(to_json(self._messages)))
        with histories().of(span) as history:
            if self.is_kept_by_provider and not (history.entries or history.is_supplied):
                history.entries.append(gap_entry(KEPT_BY_PROVIDER))
            if self._stream:
                history.add_model_call(self._stream)
            if any(entry.call_id == self._id for entry in known):  # else it lags behind the model's last reply
                history.merge(known, is_nested=is_nested(span))
            if self._id and not history.entries:
                history.entries.append(gap_entry("the model asked for this call where this process did not see it"))
            call = history.claim(self._tool, json_object(arguments), self._id, self._stream)
            self._id, gap, messages = call.call_id, history.gap(), history.before(call)
        prefix = _attributes.TAG_PREFIX
        return {
            "agent": str(settings.agent or history.agent or decisions.service),
            "version": settings.version and str(settings.version),
            "environment": settings.environment,
            "run": span.run.get(CONVERSATION) or span.root.inferred,
            "task": span.run.get(_attributes.TASK),
            "user": span.run.get("user.id"),
            "tags": {key.removeprefix(prefix): value for key, value in span.run.items() if key.startswith(prefix)},
            "model": history.model,
            "tools": list(map(json_object, history.tools)),
            "messages": [entry.message for entry in messages if entry.kind != "gap"],
            "call": {"type": "tool_call", "id": self._id, "name": self._tool, "arguments": arguments},
        }, gap
