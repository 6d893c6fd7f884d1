"""The tools that the stored runs were made with. Each notes its effect in the file that `EFFECTS_FILE` names."""

import os

from sinan_core import register_tool


def effect(text):
    with open(os.environ["EFFECTS_FILE"], "a") as file:
        print(text, file=file)
    return f"did {text}"


@register_tool
async def charge(order: str):
    return effect(f"charge {order}")


@register_tool(needs_approval=True)
async def refund(order: str, amount: int = 5):
    return effect(f"refund {order}")


@register_tool(needs_approval=True, approvers=["boss"])
async def wire(order: str):
    return effect(f"wire {order}")


@register_tool(needs_approval=True)
async def pay(amount: float):
    return effect(f"pay {amount}")
