"""The reservation: a call's worst case is set aside before it is made, and its real cost is charged afterwards.

A run's cost reaches its accounts when the run ends, in the transaction in which its feed counts it too, so every
figure agrees at every moment. Until then its finished calls are `pending`, which limits treat as spent.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, auto
from functools import cached_property
from uuid import UUID

from basics import bulk, money
from runtime.models import Run, SpendAccount, SpendDay, SpendLimit
from runtime.spend.limits import Standing, standings_of
from runtime.spend.periods import utc_day
from runtime.work import Ending, Outcome


class Lack(Enum):
    CROWDED = auto()
    """It would fit but for calls in flight, so it is worth waiting for."""
    SPENT = auto()
    TOO_LARGE = auto()
    """It would not fit even a period in which nothing was spent."""
    UNPRICED = auto()


@dataclass(frozen=True)
class Shortfall:
    lack: Lack
    standing: Standing
    """The limit in the way; of several, the last to reset."""
    needed: int = 0

    def outcome(self) -> Outcome:
        """How a run ends that cannot get its reservation."""
        needed, left = money.show(self.needed), money.show(max(self.standing.room, 0))
        account = self.standing.limit.account
        if self.lack is Lack.UNPRICED:
            limit = f"credit balance of {account.name}" if account.credit_of_id else self.standing
            detail = (
                f"The model has no known price, so the {limit} cannot be enforced. Set the agent's "
                "model.price to {input, output}, in USD per million tokens; 0 is a valid price."
            )
            return Outcome(Ending.REJECTED, detail=detail)
        if account.credit_of_id:
            detail = (
                f"The credit balance of {account.name} has {left} left, and the next call could cost {needed}. "
                "The operator can add credit."
            )
            return Outcome(Ending.REJECTED, detail=detail)
        if self.lack is Lack.TOO_LARGE:
            detail = f"This call could cost {needed}, which is more than the whole {self.standing}."
            return Outcome(Ending.FAILED, detail=detail, account_id=account.id)
        detail = f"The {self.standing} has {left} left, and the next call could cost {needed}."
        return Outcome(
            Ending.OVER_LIMIT,
            detail=detail,
            until=self.standing.ends_at,
            needed=self.needed,
            account_id=self.standing.limit.account_id,
        )


class Purse:
    """Some accounts, within one transaction. They are locked at first use, so free runs never wait for them."""

    def __init__(self, account_ids: Iterable[UUID | str], now: datetime) -> None:
        self._ids = account_ids
        self._now = now
        self._changed = False
        self._days: Counter[tuple[UUID, date]] = Counter()

    @cached_property
    def _accounts(self) -> dict[str, SpendAccount]:
        rows = SpendAccount.by_id([UUID(str(each)) for each in set(self._ids)], lock=True)
        return {str(account.id): account for account in rows}

    @cached_property
    def _enforced(self) -> list[Standing]:
        """Their room follows what this transaction changes."""
        return [standing for standing in standings_of(self._accounts.values(), self._now) if standing.limit.enforced]

    def shortfall(self, account_ids: Iterable[str], worst_case: int | None) -> Shortfall | None:
        if worst_case == 0:
            return None
        limits = [each for each in self._enforced if str(each.limit.account_id) in account_ids]
        if worst_case is None:
            return Shortfall(Lack.UNPRICED, limits[0]) if limits else None
        crowded, spent = [], []
        for standing in limits:
            account = standing.limit.account
            # A limit of 0 is a stop switch, and like a low credit balance it is no fault of the item.
            if worst_case > standing.limit.amount > 0 and not account.credit_of_id:
                return Shortfall(Lack.TOO_LARGE, standing, worst_case)
            if worst_case > standing.room:
                spent.append(standing)
            elif worst_case > standing.room - account.reserved:
                crowded.append(standing)
        if spent:
            return Shortfall(Lack.SPENT, max(spent, key=lambda each: each.reset_order), worst_case)
        return Shortfall(Lack.CROWDED, crowded[0], worst_case) if crowded else None

    def reserve(self, run: Run, worst_case: int | None) -> Shortfall | None:
        """Set aside the worst case of the run's next call, or say why that cannot be done."""
        if shortfall := self.shortfall(run.account_ids, worst_case):
            if shortfall.lack is Lack.SPENT:
                in_the_way = SpendLimit.objects.filter(id=shortfall.standing.limit.id)
                in_the_way.update(refused_at=self._now, refused_need=shortfall.needed)
            return shortfall
        if worst_case:
            run.reserved += worst_case
            for account in self._changing(run):
                account.reserved += worst_case
        return None

    def release(self, run: Run, cost: int) -> None:
        """Give back the run's reservation, now that its calls so far are known to have cost `cost` in all."""
        if run.reserved or cost != run.cost:
            for account in self._changing(run):
                account.reserved -= run.reserved
                account.pending += cost - run.cost
            run.reserved, run.cost = 0, cost

    def book(self, run: Run, at: datetime) -> int:
        """Charge what the run has cost since it was last booked, and return that amount."""
        amount, run.booked = run.cost - run.booked, run.cost
        if amount:
            for account in self._changing(run):
                account.pending -= amount
                account.spent += amount
                self._days[account.id, utc_day(at)] += amount
        return amount

    def save(self) -> None:
        if self._changed:
            bulk.update(list(self._accounts.values()), ["spent", "pending", "reserved"])
            days = [{"account_id": key[0], "day": key[1], "cost": cost} for key, cost in self._days.items()]
            bulk.add(SpendDay, ["account_id", "day"], days)

    def _changing(self, run: Run) -> list[SpendAccount]:
        self._changed = True
        return [self._accounts[account_id] for account_id in run.account_ids if account_id in self._accounts]
