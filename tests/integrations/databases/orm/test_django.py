"""Django's ORM, in processes of its own, since its settings and caches are global."""

import json

import pytest

from tests.support.programs import python, write

MODELS = """
    import datetime, uuid
    from django.contrib.contenttypes.fields import GenericForeignKey
    from django.db import models

    class Customer(models.Model):
        name = models.CharField(primary_key=True, max_length=20)

    class Order(models.Model):
        id = models.UUIDField(primary_key=True, default=uuid.uuid4)
        made = models.DateTimeField(default=datetime.datetime.now)
        changed = models.DateTimeField(auto_now=True)
        details = models.JSONField(default=dict)
        customer = models.ForeignKey(Customer, models.CASCADE)

    class Note(models.Model):
        content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
        object_id = models.CharField(max_length=40)
        about = GenericForeignKey()
"""
PROGRAM = """
    import asyncio, json, os, sys, warnings
    import django
    from django.conf import settings
    import playhead

    warnings.filterwarnings("ignore", "DateTimeField")
    contrib = [f"django.contrib.{name}" for name in ("contenttypes", "sessions", "sites")]
    database = {**json.loads(os.environ["DATABASE"]), "CONN_HEALTH_CHECKS": True}
    settings.configure(
        DATABASES={"default": database}, INSTALLED_APPS=[*contrib, "shop"], SITE_ID=1,
        SECRET_KEY="k", TIME_ZONE="Europe/Oslo", DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    )
    django.setup()
    from django.contrib.contenttypes.models import ContentType
    from django.contrib.sessions.backends.db import SessionStore
    from django.contrib.sites.models import Site
    from django.core.management import call_command
    from django.db import IntegrityError, close_old_connections, transaction
    from shop.models import Customer, Note, Order

    def failure(work):
        try:
            with transaction.atomic():
                work()
        except IntegrityError as error:
            return [type(error.__cause__).__name__, str(error)]

    async def count():
        await Order.objects.acreate(customer_id="ann")
        return [await Order.objects.acount(), [x.name async for x in Customer.objects.all()]]

    def sell():
        with transaction.atomic():
            made = [Order.objects.create(customer=x) for x in Customer.objects.iterator(2)]
            duplicate = failure(lambda: Customer.objects.create(name="ann"))
            transaction.on_commit(Order.objects.count)
        assert not Order.objects.filter(details__gift=1).exists()
        orders = Order.objects.filter(details={}).order_by("made").prefetch_related("customer")
        return [
            duplicate,
            failure(lambda: Order.objects.create(customer_id="nobody")),
            [str(made[0].id), str(made[0].made), str(made[0].changed)],
            [order.customer.name for order in orders],
            Note.objects.get().about.name,
            Site.objects.get_current().domain,
            SessionStore("no-such-session").get("cart"),
            asyncio.run(count()),
        ]

    def request():
        with playhead.run("request"):
            close_old_connections()
            found = sell()
            close_old_connections()
        return found

    if sys.argv[1:]:
        for run in sys.argv[1:]:
            with playhead.replay(run) as replay:
                found = request()
            print(json.dumps([run, found, replay.report.proven]))
    else:
        call_command("migrate", verbosity=0)
        call_command("migrate", run_syncdb=True, verbosity=0)
        Customer.objects.bulk_create(Customer(name) for name in ("ann", "bo", "cy", "di", "ed"))
        Note.objects.create(about=Customer("bo"))
        playhead.init()
        for _ in ("first", "second"):
            found = request()
            print(json.dumps([playhead.load("last").id, found, True]))
"""


@pytest.mark.parametrize(
    "connections", ["sqlite", "new", "kept", pytest.param("pooled", marks=pytest.mark.slow)]
)
def test_any_request_of_a_process_replays_in_a_new_one(connections, request):
    write("shop/__init__.py", "")
    write("shop/models.py", MODELS)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db", "CONN_MAX_AGE": None}
    if connections != "sqlite":
        import psycopg

        server = request.getfixturevalue("postgres")
        with psycopg.connect(server.url, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE django_{connections}")
        database = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": f"django_{connections}",
            "USER": "shop",
            "HOST": server.folder,
            "PORT": server.port,
            "CONN_MAX_AGE": 600 if connections == "kept" else 0,
            "OPTIONS": {"pool": connections == "pooled"},
        }

    def run(*arguments, seed, **changed):
        env = {"DATABASE": json.dumps(database | changed), "PYTHONHASHSEED": seed}
        done = python(write("main.py", PROGRAM), *arguments, env=env)
        assert (done.returncode, done.stderr) == (0, "")
        return list(map(json.loads, done.stdout.splitlines()))

    first, second = run(seed="1")
    duplicate, deferred, _, _, about, domain, cart, counted = second[1]
    assert "unique" in duplicate[1].lower()
    assert "foreign key" in deferred[1].lower()
    assert (about, domain, cart, counted[0]) == ("bo", "example.com", None, 12)
    assert run(second[0], first[0], seed="2", NAME="missing/none") == [second, first]
