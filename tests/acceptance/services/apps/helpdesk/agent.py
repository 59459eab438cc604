from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from sqlalchemy import select

from helpdesk.config import get_settings
from helpdesk.models import Order, Session, User


def _orders(config):
    return select(Order).join(User).where(User.username == config["configurable"]["user_id"])


@tool
async def find_orders(config: RunnableConfig) -> str:
    """List the customer's orders."""
    async with Session() as session:
        orders = await session.scalars(_orders(config))
        return "; ".join(f"{each.item}, {each.total} EUR, {each.status}" for each in orders)


@tool
async def refund(config: RunnableConfig) -> str:
    """Refund the customer's latest order."""
    async with Session.begin() as session:
        order = await session.scalar(_orders(config).order_by(Order.id.desc()).with_for_update())
        order.status = "refunded"
    return f"Refunded {order.total} EUR for {order.item}"


def build_agent(checkpointer):
    return create_agent(
        ChatOpenAI(model=get_settings().chat_model),
        [find_orders, refund],
        system_prompt="You are a polite support agent.",
        checkpointer=checkpointer,
        name="support",
    )
