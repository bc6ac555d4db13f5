import json
import re

import pytest

import dueprocess
from tests.sdk.servers import story

ADDRESS = "zoë@example.com"


def hide_addresses(text):
    return re.sub(r"\b\w+@example\.com", '"someone"', text)


@dueprocess.tool
def send(**fields):
    if "fail" in fields:
        raise ValueError(fields["fail"])
    return fields


def test_the_mask_sees_text_wherever_it_is_and_however_it_is_escaped(recorded, sink):
    dueprocess.instrument(mask=hide_addresses)
    book = {}
    with dueprocess.run(ADDRESS, task=ADDRESS, user=ADDRESS, tags={"to": ADDRESS}) as run, run.watch(lambda: book):
        run.message("user", f"Write to\n{ADDRESS}")
        send(nested=json.dumps({"to": [ADDRESS]}))
        with pytest.raises(ValueError, match=ADDRESS):
            send(fail=ADDRESS)
        book[ADDRESS] = {ADDRESS: 1}
    (run,) = recorded()
    assert b"example.com" not in b"".join(sink.bodies)
    assert story(run)[:2] == [
        ("user", 'Write to\n"someone"'),
        ("call", "send", {"nested": json.dumps({"to": ['"someone"']})}),
    ]
    assert run.gaps == []


def test_a_mask_can_know_a_secret_by_its_key_or_as_a_number(recorded):
    dueprocess.instrument(mask=lambda text: re.sub(r'(?<="password": ")[^"]+|\d{16}', "***", text))
    send(password="hunter2", card=4111111111111111, amount=5)
    assert story(*recorded())[0] == ("call", "send", {"password": "***", "card": "***", "amount": 5})


def test_a_mask_that_hides_everything_leaves_the_shape_of_each_run(recorded):
    dueprocess.instrument(mask=lambda text: "***")
    for name in "ab":
        with dueprocess.run(name) as run:
            run.message("user", "Hi")
            send()
            run.finish(True)
    assert [(run.success, story(run)[:2]) for run in recorded()] == [
        (True, [("user", "***"), ("call", "send", {})])
    ] * 2


def raising(text):
    raise ValueError(text)


@pytest.mark.parametrize("mask", [raising, lambda text: None, "not a function"])
def test_when_the_mask_fails_nothing_unmasked_leaves_and_the_run_has_a_gap(recorded, sink, caplog, mask):
    dueprocess.instrument(mask=mask)
    with dueprocess.run("a") as run:
        run.message("user", ADDRESS)
        send(to=ADDRESS)
    (run,) = recorded()
    assert b"example.com" not in b"".join(sink.bodies) + caplog.text.encode()
    assert [event.kind for event in run.events] == ["user", "tool_call", "tool_result"]
    assert run.gaps
    assert caplog.text.count("is withheld") == 1


def test_a_later_instrument_call_does_not_drop_the_mask(recorded):
    dueprocess.instrument(mask=hide_addresses)
    dueprocess.instrument(agent="other")
    send(to=ADDRESS)
    assert story(*recorded())[0] == ("call", "send", {"to": '"someone"'})
