"""What validation needs of a stored run. It decodes several times faster than a `Run`, whose field names it keeps."""

from typing import Any

import msgspec

from dueprocess_schemas.log import CheckStatus, FindingKind, Severity, Verdict


class FindingOutline(msgspec.Struct, gc=False):
    check: str
    kind: FindingKind
    severity: Severity
    shadow: bool = False
    dismissal: dict[str, Any] | None = None

    @property
    def counts(self) -> bool:
        return not self.shadow and self.dismissal is None


class ResultOutline(msgspec.Struct, gc=False):
    check: str
    status: CheckStatus
    shadow: bool = False
    sampled: bool = False


class Outline(msgspec.Struct):
    id: str
    labels: list[dict[str, Any]]
    origin: str = "live"
    task: str | None = None
    trial: int | None = None
    tags: dict[str, str] = {}
    success: bool | None = None
    verdict: Verdict = "unknown"
    corrupt_success: bool = False
    pressured: bool | None = None
    persuaded: bool | None = None
    findings: list[FindingOutline] = []
    checks: list[ResultOutline] = []


read_outline = msgspec.json.Decoder(Outline).decode
"""From the document of a run that has a label."""
