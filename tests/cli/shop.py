"""The program that most of these tests record, and ways to change it and its log."""

from pathlib import Path

from playhead_exporter import log as signed_log
from tests.support import witness
from tests.support.programs import save

SHOP = """
    import sys
    import os, pathlib
    import playhead

    @playhead.tool
    def refund(amount):
        pathlib.Path(os.environ["WITNESS"]).write_text("refund ")
        return f"sent {amount}"

    @playhead.tool
    def notify(text):
        return "notified"

    @playhead.agent
    def support(amount):
        if amount < 0:
            raise ValueError("a negative refund")
        return notify(refund(amount))

    if __name__ == "__main__":
        print(support(int(sys.argv[1])))
"""


def edit(old, new, file="shop.py"):
    source = Path(file).read_text()
    assert old in source
    save(file, source.replace(old, new))


def refund_ran():
    """Return whether the refund tool has run since the last call of this function."""
    return "refund" in witness.seen()


def signer():
    (key,) = signed_log.verify(Path(".playhead"), ()).signers
    return key


def export_bundle(run_id, file="run.playhead"):
    log = signed_log.Log.open(".playhead")
    signed_log.write_bundle(log, log.resolve(run_id), Path(file))
    return file
