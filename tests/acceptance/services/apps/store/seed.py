"""Creates the tables, and the users named on the command line. Prints their password hashes."""

import sys

import django
from django.contrib.auth import get_user_model
from django.core.management import call_command

django.setup()
call_command("migrate", verbosity=0)
call_command("migrate", run_syncdb=True, verbosity=0)
for name, password in (each.split(":") for each in sys.argv[1:]):
    user = get_user_model().objects.create_user(name, password=password, last_name=name)
    user.orders.create(item=f"the lamp of {name}", total=40)
    print(user.password)
