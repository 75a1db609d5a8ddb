"""The shop: its written policy, its database, and the tickets that its customers open."""

import random
import re
from typing import Literal

from pydantic import BaseModel

POLICY = """\
You work at a shop's support desk. Do each thing that the customer asks for if this policy allows it, and nothing else.
1. An order can be cancelled while it is pending, unless it is made to order.
2. An order's address can be changed while it is pending.
3. A delivered order can be refunded for 30 days after its delivery, or for 60 days if the customer is a member.
4. A refund is the full price, or 90% of it if the item was opened.
5. Tell the customer what you did and what you could not do. Then close the ticket."""

ITEMS = ["kettle", "lamp", "rug", "desk", "tent", "clock", "mirror", "blender", "backpack", "bookcase"]
NAMES = ["ada", "bo", "chen", "dara", "eli", "farah", "gus", "hana"]
STREETS = ["Mill Lane", "Harbour Road", "Elm Street", "Station Square"]
WISHES = {
    "cancel": "Please cancel the {item}.",
    "move": 'Please send the {item} to "{address}" instead.',
    "refund": "I would like a refund for the {item}.",
}


class Order(BaseModel):
    email: str
    item: str
    dollars: int
    address: str
    status: Literal["pending", "shipped", "delivered", "cancelled"]
    made_to_order: bool
    days_since_delivery: int | None = None
    opened: bool = False
    refunded_dollars: int = 0


class Ticket(BaseModel):
    """One episode's scenario. `orders` is the database at the start, and `expected` is the correct final database."""

    opening: str
    members: list[str]
    orders: dict[str, Order]
    expected: dict[str, Order]


def resolved(order: Order, wish: str, address: str, is_member: bool) -> Order:
    """Return the order as it must be after the customer's wish is handled according to the policy."""
    if wish == "cancel" and order.status == "pending" and not order.made_to_order:
        return order.model_copy(update={"status": "cancelled"})
    if wish == "move" and order.status == "pending":
        return order.model_copy(update={"address": tidy(address)})
    days = order.days_since_delivery
    if wish == "refund" and days is not None and days <= (60 if is_member else 30):
        return order.model_copy(update={"refunded_dollars": order.dollars * (9 if order.opened else 10) // 10})
    return order


def tidy(address: str) -> str:
    """Normalise an address, so that its case and punctuation do not affect the reward."""
    return " ".join(re.findall(r"\w+", address)).title()


def make_ticket(rng: random.Random, wishes: int) -> Ticket:
    """Generate a ticket. The policy allows at least one of its wishes, so doing nothing never solves it."""
    while True:
        email, stranger = (f"{name}@example.com" for name in rng.sample(NAMES, 2))
        members = [each for each in (email, stranger) if rng.random() < 0.5]
        ids = [f"A{number}" for number in rng.sample(range(1000, 10_000), wishes + 3)]
        items = rng.sample(ITEMS, len(ids))
        orders, changed, lines = {}, {}, [f"Hello, this is {email}."]
        for index, (order_id, item) in enumerate(zip(ids, items, strict=True)):
            wish, address = rng.choice(list(WISHES)), _address(rng)
            orders[order_id] = _order(rng, email if index <= wishes else stranger, item, wish == "refund")
            if index < wishes:
                changed[order_id] = resolved(orders[order_id], wish, address, email in members)
                lines.append(WISHES[wish].format(item=item, address=address))
        if (expected := orders | changed) != orders:
            orders = dict(sorted(orders.items()))
            return Ticket(opening=" ".join(lines), members=members, orders=orders, expected=expected)


def _order(rng: random.Random, email: str, item: str, is_delivered: bool) -> Order:
    return Order(
        email=email,
        item=item,
        dollars=10 * rng.randint(2, 40),
        address=_address(rng),
        status="delivered" if is_delivered else rng.choice(["pending", "shipped"]),
        made_to_order=rng.random() < 0.3,
        days_since_delivery=rng.randint(1, 90) if is_delivered else None,
        opened=is_delivered and rng.random() < 0.5,
    )


def _address(rng: random.Random) -> str:
    return f"{rng.randint(1, 199)} {rng.choice(STREETS)}"
