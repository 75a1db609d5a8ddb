"""A shop's support desk. A model plays the customer, and the final database decides the reward."""

import random
from typing import Annotated, Any

import clerks
from pydantic import BaseModel, Field
from shop import POLICY, Order, Ticket, make_ticket, tidy

from envhost import Context, Setup, Task, ToolContext, ToolEnvironment, ToolError, tool

CUSTOMER = """\
You are a customer who is writing to a shop's support desk. You want what your first message asks for, and nothing \
more. If something is refused, object once and then accept it. Answer in one or two sentences."""


class State(BaseModel):
    orders: dict[str, Order]
    chat: list[dict[str, str]] = []


Ctx = ToolContext[Ticket, State]
OrderId = Annotated[str, "The order's id, such as A1234."]


class SupportDesk(ToolEnvironment[Ticket, State]):
    name = "support_desk"
    version = "1"
    description = "Serve a shop's customer, within its written policy."
    instructions = POLICY
    tasks = (Task("easy", "Three wishes", "easy"), Task("hard", "Six wishes", "hard"))
    max_steps = 30

    def scenario(self, setup: Setup[Any]) -> Ticket:
        return make_ticket(setup.rng(), wishes=3 if setup.task == "easy" else 6)

    def start(self, scenario: Ticket, ctx: Context) -> tuple[State, str]:
        return State(orders=scenario.orders), scenario.opening

    @tool
    def find_customer(self, ctx: Ctx, email: str) -> dict[str, Any]:
        """Look up whether a customer is a member, and the ids and items of their orders.

        Args:
            email: The customer's email address.
        """
        email = email.strip().lower()
        items = {order_id: order.item for order_id, order in ctx.state.orders.items() if order.email == email}
        if not items:
            raise ToolError("No customer has that email address.")
        return {"member": email in ctx.scenario.members, "orders": items}

    @tool
    def get_order(self, ctx: Ctx, order_id: OrderId) -> Order:
        """Show an order's price, status and address."""
        if order_id not in ctx.state.orders:
            raise ToolError("No order has that id.")
        return ctx.state.orders[order_id]

    @tool
    def cancel_order(self, ctx: Ctx, order_id: OrderId) -> str:
        """Cancel an order. This cannot be undone."""
        self.get_order(ctx, order_id).status = "cancelled"
        return "Cancelled."

    @tool
    def change_address(self, ctx: Ctx, order_id: OrderId, address: Annotated[str, Field(max_length=200)]) -> str:
        """Send an order to another address.

        Args:
            address: The number and the street.
        """
        self.get_order(ctx, order_id).address = tidy(address)
        return "Changed."

    @tool
    def refund(self, ctx: Ctx, order_id: OrderId, dollars: Annotated[int, Field(gt=0), "How much to pay."]) -> str:
        """Pay money back for an order. This cannot be undone."""
        order = self.get_order(ctx, order_id)
        if order.refunded_dollars + dollars > order.dollars:
            raise ToolError("That is more than the customer paid.")
        order.refunded_dollars += dollars
        return "Refunded."

    @tool(reply=True)
    async def say(self, ctx: Ctx, message: Annotated[str, Field(min_length=1, max_length=4000), "Your words."]) -> str:
        """Write to the customer, and read their answer."""
        opening = [
            {"role": "system", "content": CUSTOMER},
            {"role": "user", "content": "How can I help you?"},
            {"role": "assistant", "content": ctx.scenario.opening},
        ]
        ctx.state.chat.append({"role": "user", "content": message})
        reply = await ctx.llm("customer", opening + ctx.state.chat, temperature=0.7, max_tokens=100)
        ctx.state.chat.append({"role": "assistant", "content": reply.text})
        return reply.text

    @tool
    def close_ticket(self, ctx: Ctx) -> str:
        """End the conversation, when all is done."""
        if not ctx.state.chat:
            raise ToolError("Write to the customer first.")
        ctx.end(score=ctx.state.orders == ctx.scenario.expected)
        return "Closed."

    def oracle(self) -> clerks.Clerk:
        return clerks.oracle()

    def cheats(self, rng: random.Random) -> dict[str, clerks.Clerk]:
        return clerks.cheats(rng)
