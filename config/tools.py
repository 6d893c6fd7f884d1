"""The support desk's tools. Replace the sample data with calls to your own systems."""

from typing import Any

from sinan_core import current_run, register_tool

ORDERS: dict[str, dict[str, Any]] = {
    "A1001": {"item": "Stoneware teapot", "status": "shipped", "total": 42.0},
    "A1002": {"item": "Linen tablecloth", "status": "delivered", "total": 66.0},
    "A1003": {"item": "Oak serving board", "status": "processing", "total": 30.0},
    "A1004": {"item": "Copper saucepan set", "status": "delivered", "total": 240.0},
}


@register_tool
async def lookup_order(order_id: str) -> dict[str, object]:
    # With real orders, check here that this one belongs to current_run().user.
    if order_id not in ORDERS:
        return {"error": f"Order {order_id} was not found."}
    return {"order_id": order_id, **ORDERS[order_id]}


@register_tool
async def get_invoice(order_id: str) -> dict[str, object]:
    if order_id not in ORDERS:
        return {"error": f"Order {order_id} was not found."}
    return {"invoice": f"INV-{order_id}", "total": ORDERS[order_id]["total"], "tax": "20%, included", "paid": True}


def who_approves(ctx: object, arguments: dict[str, Any], call_id: str) -> list[str]:
    """A refund of over $100 is for a manager. A smaller one is for any staff, or for the back end that asks."""
    amount = arguments["amount"] or ORDERS.get(arguments["order_id"], {}).get("total", 0)
    if amount > 100:
        return ["role:manager"]
    return ["role:manager", "operators" if current_run().user else "requester"]


@register_tool(approvers=who_approves)
async def refund(order_id: str, reason: str, amount: float | None = None) -> dict[str, object]:
    if order_id not in ORDERS:
        return {"error": f"Order {order_id} was not found."}
    total = ORDERS[order_id]["total"]
    if amount is not None and not 0 < amount <= total:
        return {"error": f"The amount must be more than 0, and at most {total}."}
    # This key is the same however often the call is resumed. Send it to your payment provider.
    reference = current_run().idempotency_key
    return {"order_id": order_id, "refunded": amount or total, "reason": reason, "reference": reference}
