"""The daily caps that a run's model calls count towards."""

from __future__ import annotations

from dataclasses import dataclass

from sinan_core.catalog.deployment import Limits
from sinan_core.stores.spending import Spend
from sinan_core.types.users import Identity


@dataclass(frozen=True)
class DailyCap:
    whom: str
    """`caller`, `user` or `tenant`."""
    account: str
    tokens: int | None
    dollars: float | None

    def reached_by(self, spend: Spend) -> str | None:
        """What to tell the caller, if this much is too much."""
        if self.tokens and spend.tokens >= self.tokens:
            return f"This {self.whom} has used today's {self.tokens:,} tokens (UTC)."
        if self.dollars and spend.nanodollars >= round(self.dollars * 1e9):
            return f"This {self.whom} has used today's budget (UTC)."
        return None


def daily_caps(limits: Limits, identity: Identity) -> list[DailyCap]:
    """What a delegate spends for a user counts for the delegate too."""
    caps = [DailyCap("caller", identity.caller, limits.tokens_per_caller_per_day, limits.dollars_per_caller_per_day)]
    if identity.user:
        account = f"user#{identity.name_in_tenant}"
        caps.append(DailyCap("user", account, limits.tokens_per_user_per_day, limits.dollars_per_user_per_day))
    if identity.tenant is not None:
        account = f"tenant#{identity.tenant}"
        caps.append(DailyCap("tenant", account, limits.tokens_per_tenant_per_day, limits.dollars_per_tenant_per_day))
    return [cap for cap in caps if cap.tokens or cap.dollars]
