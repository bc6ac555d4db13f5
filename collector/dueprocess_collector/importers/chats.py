"""Chats: `{"id", "messages", "agent", "model", "task", "trial", "success"}`."""

from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.values import container, first, mapping, sequence, text_of, word
from dueprocess_collector.importers.events import events_of
from dueprocess_collector.importers.records import Fields, Id, Importer, Message, Trial, digest
from dueprocess_schemas.log import Run, Tool

_BLANK_IS_NULL = BeforeValidator(lambda value: None if value == "" else value)
"""An empty cell of a table that was turned into JSON."""
_HISTORY = Field(validation_alias=AliasChoices("messages", "contents", "history"))
_GEMINI_SYSTEM = [AliasPath(name, "parts") for name in ("systemInstruction", "system_instruction")]


class _Chat(Fields):
    id: Id | None = None
    messages: Annotated[list[Message], BeforeValidator(container), _HISTORY]  # a table's export has them as a string
    agent: Id | None = None
    model: Id | None = None
    task: Id | None = None
    trial: Annotated[Trial | None, _BLANK_IS_NULL] = None
    success: Annotated[bool | None, _BLANK_IS_NULL] = None
    system: Any = Field(None, validation_alias=AliasChoices("system", *_GEMINI_SYSTEM))


def read_chat(value: dict[str, Any]) -> Run:
    """Logs use the names that `_Chat` does not check for other things too, so another shape is passed over."""
    chat, version = _Chat.model_validate(value), value.get("version")
    system = [{"role": "system", "content": chat.system}] if isinstance(chat.system, str | list) else []
    return Run(
        id=chat.id if chat.id and not chat.id.isspace() else f"chat-{digest(value)}",
        agent=chat.agent or "unknown",
        version=(str(version) if isinstance(version, float) else word(version)) or None,
        model=chat.model or None,
        environment=word(value.get("environment")) or None,
        task=chat.task or None,
        trial=chat.trial,
        user=word(value.get("user")) or None,
        tags={name: text_of(tag) for name, tag in mapping(value.get("tags")).items() if tag is not None},
        tools=tools_of(value.get("tools")),
        events=events_of(system + chat.messages),
        success=chat.success,
    )


def tools_of(definitions: Any) -> list[Tool]:
    """The tools on offer, from definitions in any provider's shape."""
    return [Tool(**tool) for part in Bodies().tools(definitions) for tool in sequence(part.text)]


def _recognises(value: dict[str, Any]) -> bool:
    return "messages" in value or any(mapping(it).get("parts") for it in sequence(first(value, "contents", "history")))


IMPORTER = Importer("OpenAI, Anthropic or Gemini chats", _recognises, lambda record: read_chat(record.value))
