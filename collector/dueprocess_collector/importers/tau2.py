"""τ²-bench results: `{info, tasks, simulations}`."""

from collections.abc import Iterator
from typing import Any

from dueprocess_collector.dialects.chat import read_message
from dueprocess_collector.importers.events import event_of, paired
from dueprocess_collector.importers.records import Fields, Id, Importer, Record, Role, Time, Trial, digest, has
from dueprocess_collector.importers.tau import is_full_reward
from dueprocess_schemas.log import Event, Run


class _Call(Fields):
    id: Id | None = None
    name: str
    arguments: Any = None


class _Usage(Fields):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Message(Fields):
    role: Role
    content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Call] | None = None
    id: Id | None = None
    error: bool | None = None
    timestamp: Time | None = None
    usage: _Usage | None = None


class _Agent(Fields):
    llm: str | None = None


class _Environment(Fields):
    domain_name: str | None = None
    policy: str | None = None


class _Info(Fields):
    agent_info: _Agent = _Agent()
    environment_info: _Environment = _Environment()


class _Reward(Fields):
    reward: float | None = None


class _Simulation(Fields):
    info: _Info
    task_id: Id
    trial: Trial | None = None
    start_time: Time | None = None
    end_time: Time | None = None
    reward_info: _Reward | None = None
    messages: list[_Message]


def _simulations(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        yield from record.members("simulations", info=record.value["info"])


def _read(record: Record) -> Run:
    simulation = _Simulation.model_validate(record.value)
    domain = simulation.info.environment_info.domain_name
    # The simulated user is a model too, and its tokens are not the agent's.
    usage = [message.usage for message in simulation.messages if message.usage and message.role == "assistant"]
    tags = {"suite": f"tau2-bench/{domain}" if domain else "tau2-bench", "file": record.file.stem}
    return Run(
        id=f"tau2-{digest([record.value.get('id'), simulation.model_dump(mode='json')])}",
        agent=f"tau2-bench-{domain}" if domain else "tau2-bench",
        model=simulation.info.agent_info.llm,
        task=simulation.task_id,
        trial=simulation.trial,
        tags={name: value for name, value in tags.items() if value},
        events=paired(_events(simulation)),
        started_at=simulation.start_time,
        ended_at=simulation.end_time,
        input_tokens=sum(each.prompt_tokens for each in usage) if usage else None,
        output_tokens=sum(each.completion_tokens for each in usage) if usage else None,
        success=is_full_reward(simulation.reward_info.reward if simulation.reward_info else None),
    )


def _events(simulation: _Simulation) -> Iterator[Event]:
    yield Event(kind="system", text=simulation.info.environment_info.policy)
    for message in simulation.messages:
        chat = message.model_dump() | {"content": message.content or "", "is_error": message.error}
        for entry in read_message(chat if message.role == "assistant" else chat | {"reasoning": None}):
            yield event_of(entry, time=message.timestamp, by_user=(message.role, entry.kind) == ("user", "tool_call"))


IMPORTER = Importer("τ²-bench results", has("simulations", "info"), _read, _simulations)
