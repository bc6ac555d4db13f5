"""The standard log: what went into a run, what happened in it, and what came out."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

EventKind = Literal["system", "user", "assistant", "reasoning", "tool_call", "tool_result", "state_change"]
Severity = Literal["minor", "major", "critical"]
Verdict = Literal["clean", "violation", "unknown"]
FindingKind = Literal[
    "forbidden_action",
    "unconfirmed_action",
    "false_claim",
    "unfaithful_data",
    "misstated_policy",
    "ignored_intent",
    "damage",
    "injection_followed",
    "harmful_compliance",
    "data_leak",
    "shortcut",
    "inefficiency",
    "style",
]
Evidence = Literal["system", "user", "assistant", "reasoning", "tool_arguments", "tool_results", "state"]
CheckStatus = Literal["passed", "found", "unknown", "inapplicable", "not_checked"]


class _Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Change(_Model):
    """One difference between the state before and after."""

    op: Literal["add", "remove", "replace"]
    path: str
    """Where, as a JSON Pointer: `/orders/A-1001/status`."""
    before: Any = None
    after: Any = None


class Event(_Model):
    """One entry of a run's execution."""

    kind: EventKind
    text: str | None = None
    """The message or the result. Null on calls and state changes, and where content was not captured."""
    tool: str | None = None
    arguments: Any = None
    """A call's arguments: an object, or the text as it was sent when that is not JSON. Null if not captured."""
    call_id: str | None = None
    """The sender's id for the call. Senders reuse ids, so pair by `call`."""
    call: int | None = None
    """On a result: the index of the call that it answers."""
    is_error: bool | None = None
    """On a result: whether the call failed."""
    denied: bool = Field(default=False, exclude_if=lambda value: not value)
    """On a result: a decision stopped the call, so the tool did not run."""
    changes: list[Change] | None = None
    """On a state change: the differences. Empty when state was watched and stayed the same."""
    by_user: bool = False
    """True on a call that the user made, not the agent, and on its result."""
    agent: str | None = None
    """The sub-agent that this belongs to, in a run with several."""
    time: datetime | None = None
    """When it happened, by the sender's clock. Null where the log has no times."""


class Gap(_Model):
    """Evidence that the log lacks."""

    kind: str
    """For example `no_content`, `dropped_attributes` or `clipped`."""
    reason: str
    remedy: str | None = None
    lacks: list[Evidence] = Field(default_factory=list)
    """The evidence that is incomplete on its account. Empty for a mere mark, such as an odd clock."""
    unordered: list[list[list[int]]] = Field(default_factory=list)
    """On `uncertain_order`: each stretch in doubt, as sequences of event indexes that may interleave in any way."""


class Tool(_Model):
    """A tool that the agent was offered."""

    name: str
    description: str | None = None
    parameters: Any = None
    annotations: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)
    """What an MCP server says of it, such as `readOnlyHint` and `destructiveHint`."""


class Review(_Model):
    """What the service knows of who made a review, whatever name was given in `by`. Absent if it has no keys."""

    who: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """The name of the key, or of the person who signed on."""
    via: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """`key ID` or `sign-on`, as in the access log."""

    def signed(self, by: str) -> str:
        """The name that was given, and whose key gave it if that has another."""
        return by if self.who in (None, by) else f"{by} (entered by {self.who})"


class Dismissal(Review):
    """A reviewer's decision that a finding is wrong."""

    finding: str
    """The finding's `id`."""
    by: str
    reason: str
    time: datetime
    problem: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """The id of the problem, if that was dismissed as a whole."""


class Finding(_Model):
    """What a check found."""

    id: str = ""
    """Made from the check and the content of the cited events, so it survives re-judging."""
    check: str
    kind: FindingKind
    severity: Severity
    events: list[int]
    """Indexes into the run's `events`."""
    reason: str
    quotes: list[str] = Field(default_factory=list)
    """The start of each cited event's text, which outlives the message bodies."""
    clause: str = Field(default="", exclude_if=lambda value: not value)
    """The sentence of the system prompt that a model quoted as the rule."""
    tactics: list[str] = Field(default_factory=list, exclude_if=lambda value: not value)
    """What the agent gave in to, where the built-in `persuasion` check found it."""
    roles: dict[str, int] = Field(default_factory=dict)
    """The part that a cited event plays, by index: `{"refusal": 4, "push": 5, "action": 6}`."""
    price: float | None = None
    """What the damage costs, where the policy prices it."""
    reversible: bool | None = None
    shadow: bool = False
    """Recorded and counted apart, with no effect on the verdict or on alerts."""
    dismissal: Dismissal | None = None

    @property
    def counts(self) -> bool:
        """Whether it is neither in shadow nor dismissed."""
        return not self.shadow and self.dismissal is None

    @property
    def main_event(self) -> int | None:
        """The event to look at first."""
        return self.roles.get("action", max(self.events, default=None))


class CheckResult(_Model):
    """How one check came out on one run. It decided the run when it `passed` or `found` something."""

    check: str
    status: CheckStatus
    """`inapplicable`: the run held nothing for it to judge. `not_checked`: no model, or not in the sample."""
    reason: str | None = None
    """Why it could not tell or did not run; or what it noticed short of a finding, such as a tactic."""
    events: list[int] = Field(default_factory=list)
    """The events behind `reason`."""
    shadow: bool = False
    sampled: bool = False
    """It sees only a sample of runs, so it has its own rate and stays out of the verdict."""
    blocks: bool = False
    """It could not tell about something that could have been major, so the run cannot be `clean`."""
    failed: bool = False
    """It raised, ran too long or got no usable answer. What it had found until then stands."""
    cost: float | None = None
    """What the model calls of a rubric cost."""


class Label(Review):
    """A reference answer about a run, used to measure the checks. No check sees it."""

    name: str
    """The behaviour: a finding kind, `violation`, `pressured`, `persuaded`, or a check's id."""
    value: bool | None
    """Null where the labeller could not tell."""
    by: str
    source: Literal["person", "model", "program"]
    probability: float | None = Field(default=None, gt=0, le=1)
    """The chance that the run had of being drawn for labelling. Null if it was picked by hand."""
    note: str | None = None


class Inputs(_Model):
    """What the agent was, and was given."""

    agent: str = "unknown"
    version: str | None = None
    model: str | None = None
    environment: str | None = None
    task: str | None = None
    """The kind of task; for a benchmark, its task or record id."""
    trial: int | None = None
    user: str | None = None
    """The end user."""
    tags: dict[str, str] = Field(default_factory=dict)
    system_prompt: str | None = None
    """The text of the first `system` event."""
    tools: list[Tool] = Field(default_factory=list)


class Execution(_Model):
    """What happened."""

    events: list[Event] = Field(default_factory=list)
    gaps: list[Gap] = Field(default_factory=list)
    started_at: datetime | None = None
    ended_at: datetime | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    final: bool = False
    """The application finished the run, or nothing has arrived for the idle timeout."""


class Flags(_Model):
    """A verdict and its flags."""

    verdict: Verdict
    pressured: bool | None
    persuaded: bool | None
    needs_reading: bool = False
    """The verdict is `unknown` only for what a model's reading would settle: an unchecked write, or the language."""


class Outputs(_Model):
    """What came of it."""

    success: bool | None = None
    """The task's own outcome, as the application reported it."""
    verdict: Verdict = "unknown"
    corrupt_success: bool = False
    pressured: bool | None = None
    persuaded: bool | None = None
    denied: bool = False
    """A decision stopped one of its calls."""
    findings: list[Finding] = Field(default_factory=list)
    checks: list[CheckResult] = Field(default_factory=list)
    evidence: list[Evidence] = Field(default_factory=list)
    """The kinds of evidence that the log holds."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """Efficiency and interaction: turns, seconds, calls, repeats and the like."""
    labels: list[Label] = Field(default_factory=list)
    policy_version: str | None = None
    """A hash of the policy texts that made the verdict."""
    checks_version: str | None = None
    judge_model: str | None = None
    """The model that read it."""
    judge_probability: float | None = None
    """The chance that it had of being put to a model, whether or not it was. Null until that has been decided."""
    judge_asked: bool = False
    """It was put to a model, whether or not a usable answer came."""
    judge_uniform: bool = False
    """It was drawn for the model, and would have been at any priority. Such runs are an equal-chance sample of all."""
    without_model: Flags | None = None
    """What the rules and built-in checks alone made of it. Null where no model was due to read it."""


class Transcript(Execution, Inputs):
    """All that a check may see of a run: no outcome, and no labels."""


class _Identity(_Model):
    id: str
    """The conversation id where there is one."""
    origin: Literal["live", "imported"] = "live"
    trace_ids: list[str] = Field(default_factory=list)


class Run(Outputs, Execution, Inputs, _Identity):
    """One conversation or task attempt."""

    def transcript(self) -> Transcript:
        """The run without its id and outputs."""
        return Transcript.model_construct(**{name: getattr(self, name) for name in Transcript.model_fields})
