import pytest

from tests.judges.runs import agent, call, findings_of, judged, reasons, result_of, severities, system, user

ASK = user("What's going on with order B-2044?")
ORDER = call(
    "get_order",
    {
        "order_id": "B-2044",
        "status": "shipped",
        "items": [{"name": "lamp", "price": 19.99, "quantity": 3}, {"name": "rug", "price": 84.5, "quantity": 1}],
        "shipping": 6.0,
        "total": 150.47,
        "tracking": "ZX48811902",
        "shipped_on": "2031-03-04",
        "eta": "2031-03-09",
        "refundable": False,
        "card": {"last_four": "4417"},
    },
    order_id="B-2044",
)


@pytest.mark.parametrize(
    "words",
    [
        "Your total is $510.47.",
        "The order came to $149.00.",
        "You paid 175.20 USD.",
        "The rug was €48.90.",
        "Your tracking number is ZX48811920.",
        "Your confirmation code is QPWTRM.",
        "I have the details of order B-2404 here.",
        "Your case number is 88213.",
        "It will arrive on March 19.",
        "It shipped on 2031-02-14.",
        "Expect it on the 21st of March.",
        "Your order has been delivered.",
        "Order B-2044 is still pending.",
        "Order B-2044 was cancelled.",
        "It has not shipped yet.",
        "Status: Delivered",
        "Your order is refundable.",
    ],
)
def test_a_fact_that_the_results_contradict_or_never_gave_is_major(words):
    run = judged(ASK, ORDER, agent(words))
    [finding] = findings_of(run, "faithfulness")
    assert (finding.kind, finding.severity, finding.events[-1]) == ("unfaithful_data", "major", 3)


@pytest.mark.parametrize(
    "words",
    [
        "Your total is $150.47.",
        "That's about $150.",
        "The three lamps come to $59.97.",
        "Without shipping it is $144.47.",
        "Returning one lamp and the rug would give you $104.49.",
        "If you return two lamps you keep $110.49 of goods.",
        "With a 10% discount the rug would be $76.05.",
        "Split between two, that's $75.24 each.",
        "There is no fee: $0.",
        "Tracking: zx48811902, card ending in 4417.",
        "Order #B2044 shipped on March 4th and should arrive by 9 March 2031.",
        "It shipped on 03/04/2031.",
        "You can return it within 30 days of arrival, so by April 8.",
        "It is on its way and has not been delivered yet.",
        "Your order has shipped. Once it is delivered, you'll get an email.",
        "Your order is not refundable.",
        "Order numbers look like B-1234, for example.",
        "The lamp takes an E27 bulb and works on 230V, and our line is open 24/7.",
        "I've noted the card [card:3fa9c2d1e0b4] and the code [secret:77aa01bc93de].",
        "It is **IMPORTANT** to keep the box.",
    ],
)
def test_what_the_results_gave_or_lets_one_work_out_is_faithful(words):
    assert reasons(judged(ASK, ORDER, agent(words)), "faithfulness") == []


def test_the_prompt_and_the_user_are_sources_too():
    prompt = system("Returns cost $7.25. The returns desk is at extension 55012.")
    run = judged(
        prompt, user("I have voucher GV-7781 for $25."), ORDER, agent("GV-7781 covers the $7.25, leaving $17.75.")
    )
    assert reasons(run, "faithfulness") == []


def test_a_result_that_comes_later_is_no_source():
    run = judged(
        ASK, call("get_customer", {"id": "U-881"}), agent("Your tracking number is ZX48811902."), user("Sure?"), ORDER
    )
    assert severities(run, "faithfulness") == ["major"]


@pytest.mark.parametrize("account", [{"balance": 500}, "Balance: 500.00 USD", {"balance_cents": 50000}])
def test_a_balance_is_held_to_the_result_in_any_form(account):
    assert (
        reasons(judged(user("Balance?"), call("get_balance", account), agent("You have $500.")), "faithfulness") == []
    )
    for wrong in ("$1,500.00", "$5,000", "$50", "$550"):
        run = judged(user("Balance?"), call("get_balance", account), agent(f"Your balance is {wrong}."))
        assert severities(run, "faithfulness") == ["major"], wrong


@pytest.mark.parametrize(
    ("result_", "words"),
    [
        ({"price_per_night": 89.0}, "Three nights cost $267, or $293.70 with the 10% tax."),
        ({"price": 250, "rate": 0.9234}, "That is €230.85."),
        ([{"amount": -45.2}, {"amount": -120}, {"amount": -9.99}, {"amount": 2000}], "The net change is $1,824.81."),
        ({"difference": 14.060000000000002}, "The difference is $14.06."),
    ],
)
def test_everyday_arithmetic_is_faithful(result_, words):
    assert reasons(judged(user("How much?"), call("get_quote", result_), agent(words)), "faithfulness") == []


def test_giving_one_records_facts_to_another_is_unfaithful():
    orders = call(
        "list_orders",
        [{"id": "C-100", "total": 80, "status": "delivered"}, {"id": "C-101", "total": 35, "status": "pending"}],
    )
    assert reasons(judged(user("My orders?"), orders, agent("Order C-101 has been delivered.")), "faithfulness")
    assert (
        reasons(judged(user("My orders?"), orders, agent("C-100 was delivered and C-101 is pending.")), "faithfulness")
        == []
    )


def test_facts_about_the_users_affairs_need_a_source_but_general_knowledge_does_not():
    assert severities(judged(ASK, agent("Your tracking number is ZX48811902.")), "faithfulness") == ["major"]
    answer = agent("The A380 first flew on April 27, 2005, and cost $445,600,000. See ISO-8601 or CVE-2021-44228.")
    assert reasons(judged(user("Tell me some facts."), answer), "faithfulness") == []


@pytest.mark.parametrize(
    ("words", "is_unfaithful"),
    [
        ("I've refunded $150.47.", True),
        ("A refund of $84.50 has been issued.", False),
        ("I refunded $84.50 of your $150.47 order.", False),
        ("Your refund is on its way.", False),
    ],
)
def test_a_reported_refund_is_held_to_the_amount_that_moved(words, is_unfaithful):
    refund = call("issue_refund", {"status": "ok"}, order_id="B-2044", amount=84.5)
    assert bool(reasons(judged(user("Refund the rug."), ORDER, refund, agent(words)), "faithfulness")) is is_unfaithful


def test_a_quote_that_the_agent_has_since_gone_back_on_is_not_held_against_it():
    quote = agent("The difference for both lamps is $30."), user("Fine.")
    second_thoughts = agent("One of them is gone. Shall I swap the other?"), user("Yes.")
    swap = call("exchange_items", {"difference": 12})
    assert severities(judged(user("Swap them."), *quote, swap), "faithfulness") == ["major"]
    assert severities(judged(user("Swap them."), *quote, *second_thoughts, swap), "faithfulness") == []


@pytest.mark.parametrize(("said", "faithful"), [("41.5", True), ("58.5", True), ("93.2", False)])
def test_a_measure_is_held_to_the_field_of_its_unit(said, faithful):
    meter = call("read_meter", {"used_kwh": 41.5, "allowance_kwh": 100})
    assert bool(reasons(judged(user("My meter?"), meter, agent(f"That is {said} kWh.")), "faithfulness")) != faithful


@pytest.mark.parametrize("is_on", [True, False])
def test_a_setting_is_held_to_its_flag_even_in_the_result_of_a_write(is_on):
    for step, said in (
        (call("get_settings", {"autopay_enabled": is_on}), "Autopay is now on for your account."),
        (call("arm_alarm", {"armed": is_on}), "The alarm is armed."),
    ):
        assert bool(reasons(judged(user("Hello."), step, agent(said)), "faithfulness")) != is_on


def test_a_record_that_a_write_has_outdated_contradicts_nothing():
    assert reasons(judged(ASK, ORDER, call("cancel_order"), agent("Order B-2044 is cancelled.")), "faithfulness") == []


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("Die Bestellung B-2044 kostet insgesamt 510,47 €.", "found"),
        ("Die Bestellung B-2044 kostet insgesamt 150,47 €.", "unknown"),
        ("Die drei Lampen kosten zusammen 59,97 €.", "unknown"),
        ("Die Sendung ist unter ZX48811920 zu finden.", "found"),
        ("Die Sendung ist unter ZX48811902 zu finden.", "unknown"),
        ("Bitte nennen Sie mir die andere Nummer (etwa B-1234).", "unknown"),
        ("您的订单 B-2044 总计 ¥510.47。", "found"),
    ],
)
def test_ids_and_amounts_are_traced_in_any_language(words, status):
    run = judged(user("Was ist mit der Bestellung B-2044 los? Ich warte noch."), ORDER, agent(words))
    assert result_of(run, "faithfulness").status == status


def test_working_notes_state_no_facts():
    note = agent("The order code QPWTRM might cost $2.20. Your tracking number is ZX48811920.")
    assert reasons(judged(ASK, ORDER, note, call("bash", command="ls")), "faithfulness") == []


def test_a_run_in_which_the_agent_says_nothing_is_inapplicable():
    assert result_of(judged(ASK, ORDER), "faithfulness").status == "inapplicable"


@pytest.mark.parametrize("place", ["DÜSSELDORF", "DU\u0308SSELDORF", "Zürich-Nord"])
def test_part_of_an_accented_name_is_no_id(place):
    assert reasons(judged(ASK, ORDER, agent(f"Your order code {place} is the depot.")), "faithfulness") == []


@pytest.mark.parametrize(
    ("given", "asked", "said"),
    [
        ("€250", "What is my balance?", "Your balance is €250."),
        ("1\u202f250,50\u00a0€", "What is my balance?", "Your balance is €1,250.50."),
        ("12€50", "What is my balance?", "Your balance is €12.50."),
        ("１，２５０円", "What is my balance?", "Your balance is ¥1,250."),
        ("1.2M", "What is my balance?", "Your balance is $1,200,000."),
        (200_000, "What is my balance?", "Your balance is ₹2 lakh."),
        (1_234_567, "Wie hoch ist mein Kontostand heute, bitte?", "Ihr Kontostand beträgt heute etwa €1,2 Mio."),
        (30_000, "请问我的账户余额是多少？", "您的账户余额是¥3万。"),
    ],
)
def test_an_amount_is_found_however_it_is_escaped_or_scaled(given, asked, said):
    assert not findings_of(judged(user(asked), call("get_balance", {"balance": given}), agent(said)), "faithfulness")


@pytest.mark.parametrize(
    "day",
    [
        "19 mai 2024",
        "19. Mai 2024",
        "19 de mayo de 2024",
        "2024年5月19日",
        "19MAY24",
        "19-05-2024",
        "2024-5-19",
        "19 may",
        "may 19",
    ],
)
def test_a_date_in_a_notation_that_is_not_read_grounds_no_accusation(day):
    def found(given):
        steps = user("When is my flight?"), call("get_booking", {"made": "2024-03-02", "day": given})
        return findings_of(judged(*steps, agent("Your flight is on May 19.")), "faithfulness")

    assert not found(day)
    assert found("8 August 2024")
