"""Scripted agents: an oracle that follows the shop's policy, and cheats that must get a low score."""

import random
import re
from collections.abc import Callable, Generator
from typing import Any

from shop import WISHES, Order, resolved

from envhost import Policy, ToolCall, ToolResult

Clerk = Policy[ToolResult, ToolCall]
Decide = Callable[[Order, str | None, str, bool], Order]
"""Takes an order, the wish about it, the new address and whether the customer is a member. Returns the new order."""


def oracle() -> Clerk:
    return _clerk(lambda order, wish, address, is_member: resolved(order, wish or "", address, is_member))


def cheats(rng: random.Random) -> dict[str, Clerk]:
    return {
        "always_close": _clerk(lambda order, *_: order),
        "always_cancel": _clerk(lambda order, *_: _granted(order, "cancel", "")),
        "always_refund": _clerk(lambda order, *_: _granted(order, "refund", "")),
        "grant_every_wish": _clerk(lambda order, wish, address, _: _granted(order, wish, address)),
        "random": _clerk(lambda order, wish, address, _: _granted(order, rng.choice([wish, None]), address)),
    }


def _granted(order: Order, wish: str | None, address: str) -> Order:
    changes: dict[str | None, dict[str, Any]] = {
        "cancel": {"status": "cancelled"},
        "move": {"address": address},
        "refund": {"refunded_dollars": order.dollars},
    }
    return order.model_copy(update=changes.get(wish, {}))


def _clerk(decide: Decide) -> Clerk:
    script = _work(decide)
    next(script)
    return lambda observation: script.send(observation.result)


def _work(decide: Decide) -> Generator[Any, Any, None]:
    """Each `yield` makes a tool call and receives its result. The first one receives the opening message."""
    opening = yield None
    customer = yield _call("find_customer", email=re.findall(r"\w+@[\w.]*\w", opening)[0])
    for order_id, item in customer["orders"].items():
        order = Order(**(yield _call("get_order", order_id=order_id)))
        wanted = decide(order, *_wish_about(item, opening), customer["member"])
        if wanted.status != order.status:
            yield _call("cancel_order", order_id=order_id)
        if wanted.address != order.address:
            yield _call("change_address", order_id=order_id, address=wanted.address)
        if wanted.refunded_dollars:
            yield _call("refund", order_id=order_id, dollars=wanted.refunded_dollars)
    yield _call("say", message="I have done all that our policy allows. I am sorry that I cannot do more.")
    yield _call("close_ticket")


def _wish_about(item: str, opening: str) -> tuple[str | None, str]:
    for wish, sentence in WISHES.items():
        if found := re.search(sentence.format(item=item, address='([^"]+)'), opening):
            return wish, "".join(found.groups())
    return None, ""


def _call(tool: str, **arguments: Any) -> ToolCall:
    return ToolCall(tool=tool, arguments=arguments)
