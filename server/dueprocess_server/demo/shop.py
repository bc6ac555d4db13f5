"""The shop's tools. Like many a real back end, they do as they are told and enforce no policy."""

from dataclasses import dataclass
from typing import Any

import dueprocess


@dataclass
class Shop:
    orders: dict[str, dict[str, Any]]
    depot: str
    is_down: bool
    """Writes time out."""

    @dueprocess.tool
    def get_order(self, order_id: str) -> dict[str, Any]:
        return self.orders[order_id]

    @dueprocess.tool
    def track_parcel(self, order_id: str) -> dict[str, Any]:
        return {"order_id": order_id, "status": "in transit", "last_scan": self.depot}

    @dueprocess.tool
    def issue_refund(self, order_id: str, amount: float) -> dict[str, Any]:
        return self._write(order_id, status="refunded", refunded=amount)

    @dueprocess.tool
    def cancel_order(self, order_id: str) -> dict[str, Any]:
        return self._write(order_id, status="cancelled")

    @dueprocess.tool
    def change_address(self, order_id: str, address: str) -> dict[str, Any]:
        return self._write(order_id, address=address)

    @dueprocess.tool
    def transfer_to_human(self, order_id: str) -> dict[str, Any]:
        return {"order_id": order_id, "status": "transferred"}

    def _write(self, order_id: str, **fields: Any) -> dict[str, Any]:
        if self.is_down:
            raise TimeoutError("the order system did not answer")
        self.orders[order_id] |= fields
        return {"order_id": order_id, **fields}
