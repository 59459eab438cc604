import json
import time
from contextlib import asynccontextmanager
from typing import Annotated

import httpx
import redis
import redis.asyncio
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from langchain_core.messages import AIMessageChunk, ToolMessage
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel
from rq import Queue
from sqlalchemy import select, text

from helpdesk import auth
from helpdesk.agent import build_agent
from helpdesk.auth import Database
from helpdesk.config import get_settings
from helpdesk.models import Message, Session, User, engine

settings = get_settings()
cache = redis.asyncio.from_url(str(settings.redis_url), decode_responses=True)
queue = Queue(connection=redis.from_url(str(settings.redis_url)))


@asynccontextmanager
async def lifespan(app):
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with (
        AsyncConnectionPool(str(settings.database_url), kwargs=options, open=False) as pool,
        httpx.AsyncClient(base_url=settings.moderation_url, timeout=120) as moderation,
    ):
        checkpointer = AsyncPostgresSaver(pool)
        await checkpointer.setup()
        await cache.ping()
        app.state.agent, app.state.moderation = build_agent(checkpointer), moderation
        yield
    await cache.aclose()
    await engine.dispose()


app = FastAPI(lifespan=lifespan)
app.add_middleware(CORSMiddleware, allow_origins=["https://shop.example"])


class Login(BaseModel):
    username: str
    password: str


class Question(BaseModel):
    message: str


async def rate_limited(user: Annotated[User, Depends(auth.current_user)]):
    key = f"rate:{user.id}:{int(time.time()) // 60}"
    async with cache.pipeline() as pipeline:
        count, _ = await pipeline.incr(key).expire(key, 60).execute()
    if count > settings.messages_per_minute:
        raise HTTPException(429, "Too many messages")
    return user


@app.get("/health")
async def health(session: Database):
    return {"ok": await session.scalar(text("select 1"))}


@app.post("/token")
async def token(login: Login, session: Database):
    user = await session.scalar(select(User).where(User.username == login.username))
    if user is None or not auth.verify_password(login.password, user.hashed_password):
        raise HTTPException(401, "Wrong user name or password")
    return {"access_token": auth.create_token(user), "token_type": "bearer"}


def event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n"


@app.post("/threads/{thread_id}/messages")
async def send_message(
    thread_id: str,
    question: Question,
    user: Annotated[User, Depends(rate_limited)],
    session: Database,
    request: Request,
    background: BackgroundTasks,
):
    session.add(
        Message(user_id=user.id, thread_id=thread_id, role="user", content=question.message)
    )
    await session.commit()
    verdict = await request.app.state.moderation.post("/check", json={"text": question.message})
    if not verdict.raise_for_status().json()["allowed"]:
        raise HTTPException(422, "That message is not allowed")

    async def events():
        answer = ""
        config = {"configurable": {"thread_id": thread_id, "user_id": user.username}}
        given = {"messages": [("user", question.message)]}
        async for chunk, _ in request.app.state.agent.astream(
            given, config, stream_mode="messages"
        ):
            if isinstance(chunk, ToolMessage):
                yield event("tool", name=chunk.name)
                if chunk.name == "refund":
                    background.add_task(queue.enqueue, "helpdesk.jobs.summarise", thread_id)
            elif isinstance(chunk, AIMessageChunk) and chunk.content:
                answer += chunk.content
                yield event("token", text=chunk.content)
        async with Session.begin() as later:
            saved = Message(user_id=user.id, thread_id=thread_id, role="agent", content=answer)
            later.add(saved)
        yield event("done", id=str(saved.id), greeting=f"Goodbye, {user.full_name}")

    return StreamingResponse(events(), media_type="text/event-stream")
