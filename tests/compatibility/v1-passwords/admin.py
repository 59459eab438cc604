"""The agent of `admin.playhead`, which the first release recorded. All values are made up."""

import playhead

PASSWORD = "swordfish"


@playhead.tool
def run(command):
    return "ok"


@playhead.tool
def read(path):
    return {".netrc": f"machine db login ann password {PASSWORD}", "card": {"cvv": "737"}}[path]


@playhead.agent
def maintain():
    run(f"mysql -uroot -p{PASSWORD} shop")
    run(["redis-cli", "-a", "two words"])
    run("ALTER USER ann WITH PASSWORD 'two words'")
    run(f"log in as ann:{read('.netrc').split()[-1]}")
    run(f"pay {read('card')['cvv']}")
    return read(".netrc")
