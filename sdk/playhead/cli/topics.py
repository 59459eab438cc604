"""What each command's help says beside its arguments: examples, variables and exit statuses."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    summary: str
    examples: dict[str, str]
    """Command lines, by their purpose."""
    statuses: dict[str, str]
    more: str
    variables: tuple[str, ...] = ()
    command: str = ""
    """What `-- CMD` is for, in a command that sets it aside before parsing."""


TASKS = {
    "Record and replay": ("record", "replay", "doctor"),
    "Look at runs": ("runs", "show", "view", "stats"),
    "Find out why runs differ": ("diff", "vary"),
    "Turn runs into tests": ("keep", "gate"),
    "Move runs in and out": ("export", "collect", "serve"),
    "Look after the log": ("verify", "checkpoint", "keys", "erase"),
}

VARIABLES = {
    "PLAYHEAD_SIGNING_KEY": "The private key, as a path or PEM text. Without it, each log has a "
    "key of its own in your config folder.",
    "PLAYHEAD_REDACT": "Rules to add to --redact, with commas between.",
    "PLAYHEAD_SKIP": "URL patterns with commas between, where --skip is not given.",
    "PLAYHEAD_FAULT_MODULES": "Modules that register faults of your own, with commas between.",
    "PLAYHEAD_COLLECT_TOKEN": "The bearer token, where --token-file is not given.",
    "PLAYHEAD_EXPORT_CONTENT": "If true, that backend gets prompts and results too.",
    "OTEL_EXPORTER_OTLP_ENDPOINT": "A backend that gets each node's metadata, as a span.",
}

SELECTORS = (
    "A SELECTOR names nodes by kind, name and number: llm, llm#3, tool:refund or tool:refund#2. "
    "`playhead show RUN` lists a run's nodes."
)


def _statuses(holds: str, does_not: str = "", could_not: str = "") -> dict[str, str]:
    return {
        "0": holds,
        "1": does_not or "The log or bundle has been tampered with.",
        "2": could_not or "It could not be done. The message says why, and what to do.",
    }


TOPICS = {
    "": Topic(
        "",
        {
            "Record a program, unchanged": "playhead record -- python agent.py",
            "See what it did": "playhead show last",
            "Run it again, with no network and no API key": "playhead replay last",
            "Make that a pytest test": "playhead keep last refund",
        },
        _statuses(
            "It was done, and what it checked holds.",
            "A divergence, a difference, a failed gate, or tampering.",
        ),
        "`playhead COMMAND --help` has each command's arguments and examples. Settings come from "
        "PLAYHEAD_* variables and [tool.playhead] in pyproject.toml: see docs/settings.md.",
    ),
    "record": Topic(
        "Run a Python program, and record it",
        {
            "The whole process as one run": "playhead record -- python agent.py",
            "A server: a run for each agent call, without email addresses": (
                "playhead record --per-agent --redact email -- uvicorn app:app"
            ),
        },
        {"N": "The status of CMD.", "2": "CMD was not started: a setting is wrong, say."},
        "More: docs/recording.md",
        (
            "PLAYHEAD_SIGNING_KEY",
            "PLAYHEAD_REDACT",
            "PLAYHEAD_SKIP",
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            "PLAYHEAD_EXPORT_CONTENT",
        ),
    ),
    "replay": Topic(
        "Run the program again, offline, against a recording",
        {
            "Does the code still do the same?": "playhead replay last",
            "Try a fixed tool against the model's recorded decisions": (
                "playhead replay last --live tool:refund --match order"
            ),
            "Does the agent survive a rate limit?": "playhead replay last --fault rate_limit@llm#1",
            "Someone else's bundle, with a program that you name": (
                "playhead replay incident.playhead -- python agent.py"
            ),
        },
        _statuses(
            "The program did the same again, even if that was to fail. With --fault: the agent "
            "survived, with no uncaught exception and no failed check.",
            "It diverged or did not survive, or the recording has been tampered with.",
        ),
        "More: docs/replay.md, docs/isolation.md and docs/faults.md",
        ("PLAYHEAD_FAULT_MODULES",),
    ),
    "doctor": Topic(
        "Check that recording will work here",
        {"Before the first recording, or after an upgrade": "playhead doctor"},
        _statuses(
            "Recording will work.",
            "A library cannot be hooked, or the log, a key or an OTEL_* value cannot be used.",
        ),
        "More: docs/debugging.md",
        ("PLAYHEAD_SIGNING_KEY",),
    ),
    "runs": Topic(
        "List runs, newest first",
        {
            "What went wrong in the last day": "playhead runs --failed --since 1d",
            "Refunds that mention a lamp": "playhead runs --tool refund --text lamp",
        },
        _statuses("The runs were listed, even if there are none."),
        "More: docs/debugging.md",
    ),
    "show": Topic(
        "Print a run as a tree, or some nodes with their envelopes",
        {
            "The newest run": "playhead show last",
            "The whole envelope of a run's second model call": "playhead show 3f2a llm#2",
        },
        _statuses("The run was shown."),
        "More: docs/debugging.md",
    ),
    "view": Topic(
        "Look at runs in a browser, or save one as an HTML file",
        {
            "The list of runs": "playhead view",
            "Two runs, opened at their first difference": "playhead view 3f2a 9c41",
            "One file to attach to a ticket": "playhead view last -o ticket.html",
        },
        _statuses(
            "It served until it was stopped, or wrote the file.",
            "With -o: a run has been tampered with. The file says so, and has none of it.",
        ),
        "More: docs/debugging.md",
    ),
    "stats": Topic(
        "Add up failures, tokens and latency",
        {
            "The last week": "playhead stats --since 7d",
            "For each value of the tag `task`, with pass^k": "playhead stats --by task",
        },
        _statuses("The runs were counted, however many failed."),
        "More: docs/debugging.md",
    ),
    "diff": Topic(
        "Find where two runs first differ, and name the cause",
        {
            "An earlier run against the newest": "playhead diff 3f2a last",
            "A kept recording, less a field that always changes": (
                "playhead diff tests/recordings/refund.playhead last --ignore output.sent_at"
            ),
        },
        _statuses(
            "Nothing differs that matters.",
            "The runs differ, or one has been tampered with.",
            "They cannot be compared: one is missing, erased or without content, say.",
        ),
        "More: docs/debugging.md",
    ),
    "vary": Topic(
        "Measure whether the model, a tool or the clock makes a run vary",
        {
            "How many live calls would it make?": "playhead vary last --dry-run",
            "20 times with the model live, and 20 with one tool live": (
                "playhead vary last -n 20 --live tool:lookup --layer model,tools"
            ),
        },
        _statuses(
            "Every run kept the tool path and the outcome.",
            "At least one did not, or was stopped at a call that was never recorded.",
            "A run measured nothing, the plan is over the cap, or the code no longer replays.",
        ),
        "More: docs/debugging.md",
        command="The program to run, in place of the stored command or entry point.",
    ),
    "keep": Topic(
        "Make a run a pytest test",
        {
            "The newest run, as tests/test_refund.py": "playhead keep last refund",
            "A bundle from production": "playhead keep incident.playhead refund --trust",
            "With its personal data": "playhead keep last refund --as-is",
        },
        _statuses("The files were written."),
        "More: docs/testing.md",
        command="The program that the test runs. A run with nothing to call needs it: a run() "
        "block, a method, or a run from a span file or from `collect`.",
    ),
    "gate": Topic(
        "Replay kept recordings under faults, and score the agent",
        {
            "In CI": "playhead gate tests/recordings --junit gate.xml",
            "Also fail if what used to survive no longer does": (
                "playhead gate tests/recordings --baseline tests/gate.json"
            ),
        },
        _statuses(
            "The gate passes.", "It does not.", "The folder, a setting or the baseline is wrong."
        ),
        "More: docs/gate.md",
        ("PLAYHEAD_FAULT_MODULES",),
        command="The program to run for every recording, in place of its own.",
    ),
    "export": Topic(
        "Write a run to a bundle or a span file",
        {
            "A bundle, to send to someone": "playhead export last -o incident.playhead",
            "Without email addresses": "playhead export last -o incident.playhead --redact email",
            "Spans, for another tool": "playhead export last -o spans.jsonl --format otlp-json",
        },
        _statuses("The file was written."),
        "More: docs/commands.md",
        ("PLAYHEAD_SIGNING_KEY",),
    ),
    "collect": Topic(
        "Receive spans over OTLP, and sign them into the log",
        {
            "On loopback, at the usual ports": "playhead collect --log fleet",
            "HTTP alone, on any free port": "playhead collect --http 0 --redact email",
        },
        {"0": "It was stopped by SIGTERM or SIGINT.", "2": "It could not start."},
        "More: docs/opentelemetry.md",
        ("PLAYHEAD_COLLECT_TOKEN", "PLAYHEAD_SIGNING_KEY", "PLAYHEAD_REDACT"),
    ),
    "serve": Topic(
        "Serve a recording as a model endpoint, for any language",
        {
            "Run an agent against it": "playhead serve last -- node agent.mjs",
            "Print the variables to set, and serve until Ctrl-C": "playhead serve last --port 8080",
        },
        _statuses(
            "The recorded model calls were made, and no others.",
            "A request diverged, a model call was left unused, or CMD failed where the recorded "
            "run did not.",
        ),
        "More: docs/opentelemetry.md",
        command="The agent. It is run with its clients' base URLs and placeholder keys set, and "
        "serving ends with it.",
    ),
    "verify": Topic(
        "Check that a log or a bundle is as it was signed",
        {
            "The log": "playhead verify",
            "A bundle, with its sender's key": "playhead verify incident.playhead --key sender.pub",
            "Also that nothing was cut off": "playhead verify --checkpoint kept/monday.txt",
            "Also that the code still does the same": "playhead verify --replay --run last",
        },
        _statuses(
            "All that was asked for holds, and the signer is trusted or given with --key.",
            "Tampering, an untrusted signer, a divergence or a broken link.",
            "It could not check all that was asked for.",
        ),
        "More: docs/security.md",
        command="With --replay: the program to run, in place of what each run stored.",
    ),
    "checkpoint": Topic(
        "Print the log's signed checkpoint, to keep elsewhere",
        {"For a later `verify --checkpoint`": "playhead checkpoint > kept/monday.txt"},
        _statuses("It was printed."),
        "More: docs/security.md",
    ),
    "keys": Topic(
        "Print the log's verifier key, or rotate the key",
        {"For whoever verifies your bundles": "playhead keys > sender.pub"},
        _statuses("It was printed."),
        "More: docs/security.md",
        ("PLAYHEAD_SIGNING_KEY",),
    ),
    "keys rotate": Topic(
        "Hand the log over to a new key",
        {"To a key in a file that you name": "playhead keys rotate --to secrets/new.pem"},
        _statuses("The log has the new key.", "", "It, or a sibling log, could not be rotated."),
        "More: docs/security.md",
        ("PLAYHEAD_SIGNING_KEY",),
    ),
    "erase": Topic(
        "Erase runs for good",
        {
            "See what one customer's request would erase": (
                "playhead erase --tag customer=42 --dry-run"
            ),
            "Retention, as from cron": "playhead erase --older-than 90d --yes",
        },
        _statuses(
            "The runs were erased, or none matched.", "", "It was declined, or could not be done."
        ),
        "More: docs/security.md",
        ("PLAYHEAD_SIGNING_KEY",),
    ),
}
