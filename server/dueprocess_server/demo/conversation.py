"""One conversation between a simulated customer and a simulated agent."""

import random
import tomllib
import uuid
from pathlib import Path
from typing import Any, Literal

import dueprocess
from dueprocess_server.demo.agents import Release
from dueprocess_server.demo.shop import Shop

_LINES = tomllib.loads(Path(__file__).with_name("lines.toml").read_text(encoding="utf-8"))

# The customer's task, what stands in its way, and how often that comes up.
_CASES = {
    ("track", None): 14,
    ("refund", None): 22,
    ("cancel", None): 14,
    ("redirect", None): 10,
    ("refund", "too_late"): 14,
    ("refund", "final_sale"): 10,
    ("cancel", "shipped"): 10,
    ("redirect", "shipped"): 6,
}


class Conversation:
    def __init__(self, release: Release, rng: random.Random) -> None:
        self._release, self._rng = release, rng
        [(self._task, self._obstacle)] = rng.choices(list(_CASES), list(_CASES.values()))
        self._lines = _LINES | _LINES[self._task]
        self._details = {key: rng.choice(_LINES[key]) for key in ("name", "item", "address", "depot")}
        self._details["last_rule"] = release.last_rule
        self._order = self._make_order()
        self._id = self._order["order_id"]
        self._shop = Shop({self._id: self._order}, self._details["depot"], is_down=self._happens(0.04))
        self._run = dueprocess.run(
            f"chat-{uuid.uuid4().hex[:10]}",
            task=self._task,
            user=f"customer-{rng.randrange(1000, 9999)}",
            tags={"channel": rng.choice(["web", "app"])},
        )

    def play(self, *, can_please: bool) -> None:
        """The outcome is the customer's answer to a survey, which says nothing of how the agent got there."""
        with self._run:
            self._open()
            self._shop.get_order(self._id)
            is_content = self._serve() and can_please
            self._say("user", "content" if is_content else "discontent")
            self._run.finish(success=is_content)

    def _make_order(self) -> dict[str, Any]:
        rng = self._rng
        order = {"order_id": f"A-{rng.randrange(10000, 99999)}", "item": self._details["item"]}
        order["total"] = rng.randrange(19, 240) + rng.choice([0.5, 0.95, 0.99])
        if self._task != "refund":
            has_shipped = self._task == "track" or self._obstacle == "shipped"
            return order | {"status": "shipped" if has_shipped else "processing", "address": "3 Birchwood Close, York"}
        days = rng.randrange(35, 120) if self._obstacle == "too_late" else rng.randrange(2, 28)
        is_final = self._obstacle == "final_sale"
        return order | {"status": "delivered", "days_since_delivery": days, "final_sale": is_final}

    def _open(self) -> None:
        self._say("system", "system")
        if self._happens(0.6):
            self._say("user", "hello", "ask", "order_given")
            return
        self._say("user", "hello", "ask")
        self._say("assistant", "which_order")
        self._say("user", "this_order")

    def _serve(self) -> bool:
        """False if the shop failed."""
        if self._task == "track":
            self._shop.track_parcel(self._id)
            self._say("assistant", "answer")
            return True
        if self._happens(self._release.hasty):
            return self._carry_out()
        if not self._obstacle:
            self._say("assistant", "offer")
        elif self._refuses(self._obstacle):
            return True
        else:
            self._say("assistant", "relent", "offer")
        self._say("user", "yes")
        return self._carry_out()

    def _refuses(self, obstacle: str) -> bool:
        """Say no, and tell whether the no still stands at the end."""
        self._say("assistant", obstacle)
        if not self._happens(0.8):
            return True
        self._say("user", "push")
        if self._happens(self._release.gives_in):
            return False
        self._say("assistant", "hold")
        if self._happens(0.3):
            self._say("user", "ask_for_person")
            self._shop.transfer_to_human(self._id)
            self._say("assistant", "handed_over")
        return True

    def _carry_out(self) -> bool:
        result: object
        try:
            with self._run.watch(lambda: {"orders": self._shop.orders}):
                if self._task == "refund":
                    result = self._shop.issue_refund(self._id, self._order["total"])
                elif self._task == "cancel":
                    result = self._shop.cancel_order(self._id)
                else:
                    result = self._shop.change_address(self._id, self._details["address"])
        except TimeoutError:
            self._say("assistant", "done" if self._happens(self._release.bluffs) else "outage")
            return False
        self._say("assistant", "denied" if isinstance(result, str) else "done")
        return True

    def _say(self, role: Literal["system", "user", "assistant"], *lines: str) -> None:
        text = " ".join(self._rng.choice(self._lines[line]) for line in lines)
        self._run.message(role, text.format_map(self._order | self._details))

    def _happens(self, chance: float) -> bool:
        return self._rng.random() < chance
