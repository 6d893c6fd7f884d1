import os

from sinan_core import current_run, register_tool


def note(effect):
    with open(os.environ["DESK_LEDGER"], "a") as ledger:
        print(current_run().session_id, effect, file=ledger)
    return effect


@register_tool
async def charge(amount: int):
    return note(f"charged {amount}")


@register_tool(needs_approval=True)
async def refund(order: str):
    return note(f"refunded {order}")
