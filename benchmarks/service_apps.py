"""The services of the `service` benchmark. Each looks up one row, and none imports Playhead."""

import contextlib
import os
import resource
import time
from collections.abc import AsyncIterator
from typing import Any

QUERY = "SELECT id, item, cents FROM orders WHERE id = %s"
urlpatterns: list[Any] = []


def usage() -> dict[str, float]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"cpu": time.process_time(), "resident": 1024 * peak}


def _fastapi(**options: Any) -> Any:
    from fastapi import FastAPI

    app = FastAPI(**options)
    app.get("/usage")(usage)
    return app


def with_sqlalchemy() -> Any:
    from sqlalchemy import create_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

    class Base(DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = mapped_column(primary_key=True)
        item: Mapped[str]
        cents: Mapped[int]

    url = os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    app, engine = _fastapi(), create_engine(url)

    @app.get("/orders/{id}")
    def order(id: int) -> dict[str, Any]:
        with Session(engine) as session:
            found = session.get_one(Order, id)
            return {"id": found.id, "item": found.item, "cents": found.cents}

    return app


def with_psycopg() -> Any:
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    options = {"row_factory": dict_row, "autocommit": True}
    app, pool = _fastapi(), ConnectionPool(os.environ["DATABASE_URL"], kwargs=options, open=True)

    @app.get("/orders/{id}")
    def order(id: int) -> Any:
        with pool.connection() as connection:
            return connection.execute(QUERY, [id]).fetchone()

    return app


def with_asyncpg() -> Any:
    import asyncpg

    @contextlib.asynccontextmanager
    async def lifespan(app: Any) -> AsyncIterator[None]:
        async with asyncpg.create_pool(os.environ["DATABASE_URL"]) as app.state.pool:
            yield

    app = _fastapi(lifespan=lifespan)

    @app.get("/orders/{id}")
    async def order(id: int) -> Any:
        return dict(await app.state.pool.fetchrow(QUERY.replace("%s", "$1"), id))

    return app


def with_django() -> Any:
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from psycopg.conninfo import conninfo_to_dict

    given = conninfo_to_dict(os.environ["DATABASE_URL"])
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": given.pop("dbname")}
    settings.configure(
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["127.0.0.1"],
        DATABASES={"default": {**database, "OPTIONS": given, "CONN_MAX_AGE": None}},
        MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    )
    app = get_wsgi_application()

    from django.db import models
    from django.http import JsonResponse
    from django.urls import path

    class Order(models.Model):
        item, cents = models.TextField(), models.IntegerField()

        class Meta:
            app_label, db_table = "shop", "orders"

    def order(request: Any, id: int) -> Any:
        found = Order.objects.get(id=id)
        return JsonResponse({"id": found.id, "item": found.item, "cents": found.cents})

    urlpatterns.extend(
        [path("orders/<int:id>", order), path("usage", lambda _: JsonResponse(usage()))]
    )
    return app
