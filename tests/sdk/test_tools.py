import asyncio
import dataclasses
import datetime
import decimal
import enum
import functools
import inspect
import json

import numpy
import pydantic
import pytest

import dueprocess
from tests.sdk.servers import story


@pytest.fixture
def told(recorded):
    with dueprocess.run("a"):
        yield lambda: story(*recorded())


@dueprocess.tool
def echo(value):
    return value


def test_a_tool_keeps_its_name_signature_and_result(told):
    def search(query: str, /, *more: str, limit: int = 5, **filters: str) -> list:
        """Find things."""
        return result

    result, wrapped = ["hit"], dueprocess.tool(search)
    assert wrapped("a", "b", colour="red") is result
    assert (wrapped.__name__, wrapped.__doc__) == ("search", "Find things.")
    assert inspect.signature(wrapped) == inspect.signature(search)
    assert told() == [("call", "search", {"query": "a", "more": ["b"], "colour": "red"}), ("result", '["hit"]')]


@pytest.mark.parametrize("error", [LookupError("no such order"), KeyboardInterrupt("no such order")])
def test_a_tools_exception_is_recorded_and_passes_unchanged(told, error):
    @dueprocess.tool(name="lookup")
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        fail()
    assert caught.value is error
    call, (kind, text) = told()
    assert (call, kind) == (("call", "lookup", {}), "error")
    assert "no such order" in text


def test_a_call_with_the_wrong_arguments_fails_as_it_would_have(told):
    with pytest.raises(TypeError, match=r"echo\(\) got an unexpected keyword argument 'other'"):
        echo(other=1)
    assert [entry[0] for entry in told()] == ["call", "error"]


def test_async_tools_are_recorded_also_behind_a_plain_decorator(told):
    async def double(n):
        await asyncio.sleep(0)
        return 2 * n

    direct, hidden = dueprocess.tool(double), dueprocess.tool(functools.wraps(double)(lambda n: double(n)))
    assert inspect.iscoroutinefunction(direct)
    assert (asyncio.run(direct(1)), asyncio.run(hidden(2))) == (2, 4)
    assert told() == [("call", "double", {"n": 1}), ("result", "2"), ("call", "double", {"n": 2}), ("result", "4")]


def test_methods_are_recorded_without_their_object(told):
    class Shop:
        @dueprocess.tool
        def a(self, n): ...

        @dueprocess.tool
        @classmethod
        def b(cls, n): ...

        @dueprocess.tool
        @staticmethod
        def c(n): ...

        def d(self, n): ...

    shop = Shop()
    for method in (shop.a, shop.b, shop.c, dueprocess.tool(shop.d)):
        method(1)
    assert told()[::2] == [("call", name, {"n": 1}) for name in "abcd"]


def test_a_generators_result_is_what_it_yielded(told):
    @dueprocess.tool
    def pages():
        yield (yield 1)
        yield "never asked for"

    @dueprocess.tool
    async def async_pages():
        yield 1
        yield 2

    async def read():
        return [page async for page in async_pages()]

    generator = pages()
    assert (next(generator), generator.send(2)) == (1, 2)
    generator.close()
    assert asyncio.run(read()) == [1, 2]
    assert [json.loads(text) for _, text in told()[1::2]] == [[1, 2], [1, 2]]


class Hostile:
    def __str__(self):
        raise RuntimeError


class Cabin(enum.Enum):
    BASIC = "basic"


class Order(pydantic.BaseModel):
    placed: datetime.date
    price: decimal.Decimal


@dataclasses.dataclass
class Seat:
    cabin: Cabin


def cycle():
    loop = [1]
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Order(placed="2024-05-15", price="9.5"), {"placed": "2024-05-15", "price": 9.5}),
        (Seat(Cabin.BASIC), {"cabin": "basic"}),
        (numpy.array([1, 2]), [1, 2]),
        ({(1, 2): float("nan")}, {"(1, 2)": "nan"}),
        (b"\xff!", "\ufffd!"),
        ("half \ud83d", "half \ufffd"),
        (Hostile(), "<Hostile>"),
        (cycle(), [1, "<nested too deeply>"]),
        (10**5000, "<int>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_value_is_recorded_and_returned_untouched(told, value, expected):
    assert echo(value) is value
    assert told()[0] == ("call", "echo", {"value": expected})


def test_a_frameworks_tool_object_is_left_as_it_is(fresh, caplog):
    assert dueprocess.tool(seat := Seat(Cabin.BASIC)) is seat
    assert "Put it directly above the function" in caplog.text


def test_an_iterator_is_not_consumed(told):
    assert list(echo(iter("ab"))) == ["a", "b"]
    assert [entry[0] for entry in told()] == ["call", "result"]


def test_arguments_are_recorded_as_they_were_before_the_call(told):
    dueprocess.tool(list.clear, name="clear")(items := [1])
    dueprocess.tool(lambda items: items.append(2), name="grow")(items)
    assert told()[2] == ("call", "grow", {"items": []})
