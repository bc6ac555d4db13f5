"""What the importers' record models share."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

Message = dict[str, Any]

Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
"""A time without a zone is read as UTC, so that a file reads the same on every machine."""


class Fields(BaseModel):
    """The fields of a record that are read. All others, such as gold answers and provider settings, stay behind."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


def is_full_reward(reward: float | None) -> bool | None:
    """Success as the τ benchmarks count it: a reward of 1, but for rounding."""
    return None if reward is None else abs(reward - 1) <= 1e-6
