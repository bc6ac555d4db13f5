"""Requests to an OpenAI-compatible API, within the budget. A rate limit or an outage delays them."""

import asyncio
import logging
import math
import os
import time
from typing import Any

import httpx
import openai

from dueprocess_judges.llm.budget import Budget, OverBudget
from dueprocess_judges.llm.completion import Model, Reply, input_tokens, read_response
from dueprocess_schemas.errors import Unavailable

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60
_FAULTS_OF_ITS_OWN = 5
"""A request that fails this often, while others are answered, is at fault itself."""
_SHORT_ANSWER = 2000
"""The tokens that an answer is held to, when what is left of the budget does not pay for the longest."""
_OPTIONS = ("temperature", "response_format", "max_completion_tokens", "max_tokens")


class _Retryable(Exception):
    """Waiting may help."""


class Client:
    """For the tasks of one event loop.

    The library retries for some seconds, and heeds `Retry-After`. Past that, each request keeps its place among
    those in flight and tries again, for as long as `patience`, so that a queue grows where it came from.
    """

    def __init__(self, model: Model, budget: Budget, *, patience: float = math.inf) -> None:
        self._model, self._budget, self._patience = model, budget, patience
        url = httpx.URL(model.url)
        # Left alone, the library would send what the OPENAI_* variables hold to whatever server this is.
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers: dict[str, Any] = dict.fromkeys([*ambient, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        headers["Authorization"] = f"Bearer {model.key or 'none'}"
        if model.key and "api-version" in url.params:
            headers["api-key"] = model.key  # Azure
        self._api = openai.AsyncOpenAI(
            api_key=model.key or "none",
            base_url=str(url.copy_with(query=None)).rstrip("/").removesuffix("/chat/completions"),
            default_query=dict(url.params),
            default_headers=headers,
            # The time is bounded as a whole below: a trickle of bytes resets this one, and its retries may be billed.
            timeout=openai.Timeout(None, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        self._slots = asyncio.Semaphore(model.concurrency)
        self._refused: set[str] = set()
        self._answered = 0
        self._given_up: Reply | None = None

    async def replies(self, request: dict[str, Any]) -> list[Reply]:
        return [await self._complete(request)]

    async def close(self) -> None:
        await self._api.close()

    async def _complete(self, request: dict[str, Any]) -> Reply:
        async with self._slots:
            began, pause, faults, answered = time.monotonic(), _FIRST_PAUSE, 0, self._answered
            while not self._given_up:
                try:
                    return await self._negotiate(request)
                except OverBudget as limit:
                    return Reply(problem=f"Skipped: {limit}.", status="skipped")
                except (_Retryable, Unavailable) as error:
                    is_busy = isinstance(error.__cause__, openai.RateLimitError)
                    faults, answered = faults + (answered < self._answered and not is_busy), self._answered
                    if faults == _FAULTS_OF_ITS_OWN:
                        return Reply(problem=str(error))
                    if time.monotonic() - began > self._patience:
                        self._given_up = Reply(problem=str(error))
                    else:
                        log.warning("%s Trying again in %g s.", error, pause)
                        await asyncio.sleep(pause)
                        pause = min(2 * pause, _LONGEST_PAUSE)
            return self._given_up

    async def _negotiate(self, request: dict[str, Any]) -> Reply:
        """Servers differ in the options that they take. One that was refused, and not missed, is left out for good."""
        refused = set(self._refused)
        while True:
            status, body, reply = await self._post(request, refused)
            if status == 200:
                self._refused |= refused
            said = body.replace("json_schema", "response_format") if status in (400, 422) else ""
            sent = self._options(request, 1, refused)
            named = {name for name in sent if name in said or ("max_" in name and "max_tokens" in said)}
            if not named or "content_filter" in said:
                # A wrong key, address or name, or an account with no credit: a command need not try every run.
                if status in (401, 403, 404, 429) and self._patience < math.inf:
                    self._given_up = reply
                return reply
            refused |= named

    def _options(self, request: dict[str, Any], output_tokens: int, refused: set[str]) -> dict[str, Any]:
        options = dict(zip(_OPTIONS, (0, request.get("response_format"), output_tokens, output_tokens), strict=True))
        left_out = refused if "max_completion_tokens" in refused else {*refused, "max_tokens"}
        return {name: value for name, value in options.items() if name not in left_out and value is not None}

    async def _post(self, request: dict[str, Any], refused: set[str]) -> tuple[int, str, Reply]:
        model, sent = self._model, input_tokens(request)
        caps = {model.price(sent, cap): cap for cap in (min(_SHORT_ANSWER, model.output_tokens), model.output_tokens)}
        booked = await self._budget.book(sorted(caps, reverse=True))
        options = self._options(request, caps[booked], refused)
        calls, cost = 0, 0.0
        try:
            status, body = await self._send({"model": model.name, "messages": request["messages"], **options})
            reply = read_response(status, body, request, model)
            calls, cost = int(status == 200), reply.cost
            self._answered += calls
            return status, body, reply
        except TimeoutError:
            cost = booked  # it may be billed
            raise _Retryable(f"The model gave no answer in {model.timeout:g} s (--rubric-timeout).") from None
        except asyncio.CancelledError:
            calls, cost = 1, booked
            raise
        finally:
            await self._budget.settle(booked, calls, cost)

    async def _send(self, body: dict[str, Any]) -> tuple[int, str]:
        try:
            async with asyncio.timeout(self._model.timeout):
                return 200, (await self._api.chat.completions.with_raw_response.create(**body)).text
        except openai.APIConnectionError as error:
            cause = str(error.__cause__) or type(error.__cause__).__name__
            raise _Retryable(f"The model could not be reached ({cause}); check --rubric-url.") from None
        except openai.APIStatusError as error:
            status, said = error.status_code, error.response.text
            if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in said:
                raise _Retryable(read_response(status, said, body, self._model).problem) from error
            return status, said
