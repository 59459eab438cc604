"""Creates the tables, and the users named on the command line. Prints their password hashes."""

import os
import sys

from langgraph.checkpoint.postgres import PostgresSaver
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from helpdesk.auth import hash_password
from helpdesk.config import get_settings
from helpdesk.models import Base, Order, User

with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as checkpointer:
    checkpointer.setup()
Base.metadata.create_all(engine := create_engine(get_settings().database_url_for("psycopg")))
with Session(engine) as session, session.begin():
    for name, password in (each.split(":") for each in sys.argv[1:]):
        user = User(username=name, full_name=f"Dr {name}", hashed_password=hash_password(password))
        session.add(user)
        session.flush()
        session.add(Order(user_id=user.id, item=f"the lamp of {name}", total=40))
        print(user.hashed_password)
