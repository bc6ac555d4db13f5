"""Questions about a span's ancestors, in linear time, whatever is missing or circular."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from dueprocess_schemas.observation import Observation

T = TypeVar("T")


class Lineage:
    def __init__(self, observations: Iterable[Observation]) -> None:
        self._spans = {(seen.trace_id, seen.span_id): seen for seen in observations if not seen.record}

    def parent(self, seen: Observation) -> Observation | None:
        """A span's parent; for a log record, the span that it was written in."""
        return self._spans.get((seen.trace_id, seen.span_id if seen.record else seen.parent_id))

    def nearest(self, value_of: Callable[[Observation], T | None]) -> Callable[[Observation | None], T | None]:
        """A function that gives the first true value of an observation or, going upwards, of its ancestors."""
        answers: dict[tuple[str, str], T | None] = {}

        def find(seen: Observation | None) -> T | None:
            value, path = None, []
            while seen is not None and not (value := value_of(seen)):
                if not seen.record:
                    key = (seen.trace_id, seen.span_id)
                    if key in answers:
                        value = answers[key]
                        break
                    answers[key] = None
                    path.append(key)
                seen = self.parent(seen)
            for key in path:
                answers[key] = value
            return value

        return find
