groups:
  - id: registry.playhead
    type: attribute_group
    display_name: Playhead attributes
    brief: The envelope of a node, and the facts of its run.
    attributes:
      - id: playhead.run.id
        stability: development
        brief: "The run that the node belongs to, as 32 hex digits."
        type: string
        examples: ['4bf92f3577b34da6a3ce929d0e0e4736']
      - id: playhead.node.kind
        stability: development
        brief: "What the node is."
        type:
          members:
            - { id: agent, value: agent, stability: development }
            - { id: step, value: step, stability: development }
            - { id: llm, value: llm, stability: development }
            - { id: tool, value: tool, stability: development }
            - { id: retrieval, value: retrieval, stability: development }
            - { id: http, value: http, stability: development }
            - { id: state, value: state, stability: development }
            - { id: process, value: process, stability: development }
            - { id: db, value: db, stability: development }
      - id: playhead.node.name
        stability: development
        brief: "The name that selectors use."
        type: string
        examples: ['refund']
      - id: playhead.node.parent
        stability: development
        brief: "The span id of the parent node. The root of a run has none."
        type: string
        examples: ['00f067aa0ba902b7']
      - id: playhead.node.state
        stability: development
        brief: "How the node ended. `closed` is a stream that its reader left before the end."
        type:
          members:
            - { id: open, value: open, stability: development }
            - { id: returned, value: returned, stability: development }
            - { id: raised, value: raised, stability: development }
            - { id: cancelled, value: cancelled, stability: development }
            - { id: closed, value: closed, stability: development }
      - id: playhead.node.late
        stability: development
        brief: "The node was still at work when its run ended."
        type: boolean
      - id: playhead.node.partial
        stability: development
        brief: "The output is only the first part of a stream."
        type: boolean
      - id: playhead.node.shape
        stability: development
        brief: "The form in which the call handed over its result."
        type:
          members:
            - { id: value, value: value, stability: development }
            - { id: coroutine, value: coroutine, stability: development }
            - { id: generator, value: generator, stability: development }
            - { id: async_generator, value: async_generator, stability: development }
            - { id: exchange, value: exchange, stability: development }
            - { id: process, value: process, stability: development }
      - id: playhead.node.source
        stability: development
        brief: "Where the node's result came from, in the result of a replay."
        type:
          members:
            - { id: recorded, value: recorded, stability: development }
            - { id: live, value: live, stability: development }
            - { id: stale, value: stale, stability: development }
            - { id: override, value: override, stability: development }
            - { id: fault, value: fault, stability: development }
      - id: playhead.node.site
        stability: development
        brief: "The file and line of the application that made the call."
        type: string
        examples: ['support/agent.py:41']
      - id: playhead.node.lane
        stability: development
        brief: "The calling task or thread, named by how it was started under the parent node."
        type: string
        examples: ['/fetch#2']
      - id: playhead.node.order
        stability: development
        brief: "JSON: the places of the node's start, chunks and end in the run's order of events."
        type: string
        examples: ['[[0,0,0],[5,1200,0]]']
      - id: playhead.node.moments
        stability: development
        brief: "JSON: the timers that fired, the tasks that then woke, and the thread jobs that began and ended in the node."
        type: string
        examples: ['[["timer","","","agent.py:ask>sleep",0.5,[3,900,0]]]']
      - id: playhead.node.absorbed_cancel
        stability: development
        brief: "The node was asked to cancel, and ended in another way."
        type: boolean
      - id: playhead.node.control_flow
        stability: development
        brief: "What the node raised steers its framework, as an interrupt does, and is no failure."
        type: boolean
      - id: playhead.node.setup
        stability: development
        brief: "The call set up a connection, and a replay may serve it any number of times."
        type: boolean
      - id: playhead.node.inherited
        stability: development
        brief: "Another request made the call, to fill a cache entry that this run then hit."
        type: boolean
      - id: playhead.input
        stability: development
        brief: "JSON: the input as it crossed the boundary."
        type: string
        examples: ['{"amount":40}']
      - id: playhead.output
        stability: development
        brief: "JSON: the output as it crossed the boundary; for a stream, all that was read."
        type: string
        examples: ['"refunded"']
      - id: playhead.error
        stability: development
        brief: "JSON: the exception that the node raised."
        type: string
        examples: ['{"type":"KeyError"}']
      - id: playhead.stream
        stability: development
        brief: "JSON: what a stream needs beside its output, such as the sizes of its chunks."
        type: string
        examples: ['{"sizes":[0,212,96]}']
      - id: playhead.entropy
        stability: development
        brief: "JSON: the clock and random values that the application read in the node."
        type: string
        examples: ['[["time.time","agent.py:ask","","",[1798185600.5]]]']
      - id: playhead.content.checks
        stability: development
        brief: "JSON: for each payload, its length in UTF-8 and the start of its SHA-256, so that a cut one is detected."
        type: string
        examples: ['{"playhead.input":[2,"44136fa355b3678a"]}']
      - id: playhead.content.withheld
        stability: development
        brief: "Why the span was sent with its metadata alone."
        type:
          members:
            - { id: setting, value: setting, stability: development }
            - { id: size, value: size, stability: development }
      - id: playhead.redacted
        stability: development
        brief: "On a span that `playhead collect` changed by redaction: the rules that it had in force."
        type: string[]
        examples: [['credentials', 'email']]
      - id: playhead.foreign.cut
        stability: development
        brief: "The attributes of other instrumentation's span whose JSON breaks off."
        type: string[]
        examples: [['output.value']]
      - id: playhead.foreign.kept
        stability: development
        brief: "Which of `input` and `output` the span of other instrumentation has."
        type: string[]
        examples: [['input', 'output']]
      - id: playhead.remark.name
        stability: development
        brief: "The name that the program gave a note or a check."
        type: string
        examples: ['total matches']
      - id: playhead.remark.value
        stability: development
        brief: "JSON: the value of a note, or whether a check passed."
        type: string
        examples: ['"Look up the order first."', 'true']
      - id: playhead.tool.signature
        stability: development
        brief: "JSON: which of a marked tool's arguments are `required`, left at their `defaults`, or `excluded`."
        type: string
        examples: ['{"required":["order"],"defaults":["currency"]}']
      - id: playhead.dialect
        stability: development
        brief: "The wire format of a model call."
        type: string
        examples: ['openai.chat']
      - id: playhead.http.request.headers
        stability: development
        brief: "JSON: the request headers that are known to be harmless."
        type: string
        examples: ['[["accept","application/json"]]']
      - id: playhead.http.response.head
        stability: development
        brief: "JSON: the version, reason and headers of the response."
        type: string
        examples: ['{"version":"HTTP/1.1","reason":"OK","headers":[]}']
      - id: playhead.retrieval.version
        stability: development
        brief: "The version of the source that was searched."
        type: string
        examples: ['2026-12']
      - id: playhead.run.status
        stability: development
        brief: "How the run ended."
        type:
          members:
            - { id: ok, value: ok, stability: development }
            - { id: error, value: error, stability: development }
            - { id: incomplete, value: incomplete, stability: development }
      - id: playhead.run.digest
        stability: development
        brief: "The run digest. A run that is incomplete or has a gap has none."
        type: string
        examples: ['v1:9f86d081884c7d65']
      - id: playhead.run.node_count
        stability: development
        brief: "How many nodes the run has, the root included."
        type: int
        examples: [12]
      - id: playhead.run.gap
        stability: development
        brief: "Why part of the run is missing."
        type: string
        examples: ['the queue was full']
      - id: playhead.run.root
        stability: development
        brief: "What the root stands for: a call, a `run()` block, a whole process, a request, a job, or a process's start-up."
        type:
          members:
            - { id: function, value: function, stability: development }
            - { id: block, value: block, stability: development }
            - { id: command, value: command, stability: development }
            - { id: request, value: request, stability: development }
            - { id: job, value: job, stability: development }
            - { id: startup, value: startup, stability: development }
            - { id: trace, value: trace, stability: development }
      - id: playhead.run.tags
        stability: development
        brief: "JSON: the run's tags."
        type: string
        examples: ['{"task":7}']
      - id: playhead.run.automatic_tags
        stability: development
        brief: "The names of the tags that came from a framework, a model request, baggage or another run."
        type: string[]
        examples: [["user", "session"]]
      - id: playhead.run.link
        stability: development
        brief: "The id of the run that started this one's thread, task or process."
        type: string
        examples: ['4bf92f3577b34da6a3ce929d0e0e4736']
      - id: playhead.run.resumes
        stability: development
        brief: "The id of the interrupted run that this one goes on from."
        type: string
        examples: ['4bf92f3577b34da6a3ce929d0e0e4736']
      - id: playhead.run.sender
        stability: development
        brief: "The id of the recorded run that sent this run's request or job."
        type: string
        examples: ["5f0c9c7e1d2b4a6f8e3a7b1c9d0e2f44"]
      - id: playhead.run.entry_point
        stability: development
        brief: "The function at the root, as `module:name`."
        type: string
        examples: ['support.agent:answer']
      - id: playhead.run.entry_file
        stability: development
        brief: "The script that holds the entry point, if it ran as `__main__`."
        type: string
        examples: ['agent.py']
      - id: playhead.run.command
        stability: development
        brief: "The command that was recorded."
        type: string[]
        examples: [["python", "agent.py"]]
      - id: playhead.run.build_id
        stability: development
        brief: "The git commit, with `-dirty` if files had changed, or the `build_id` setting."
        type: string
        examples: ['1f3a9c0-dirty']
      - id: playhead.run.versions
        stability: development
        brief: "JSON: the versions of Python, Playhead and the integrated libraries."
        type: string
        examples: ['{"python":"3.11.7"}']
      - id: playhead.run.hash_seed
        stability: development
        brief: "The value of `PYTHONHASHSEED`, where it was fixed."
        type: int
        examples: [1234]
      - id: playhead.run.redaction
        stability: development
        brief: "The redaction rules that were in force."
        type: string[]
        examples: [["credentials"]]
      - id: playhead.run.pseudonyms
        stability: development
        brief: "The pseudonyms that stand for personal data in the run."
        type: string[]
        examples: [["redacted-phone-qkzmwhcxbtnrva"]]
      - id: playhead.run.pseudonym_key_id
        stability: development
        brief: "Tells the key that made the pseudonyms from any other, without giving it away."
        type: string
        examples: ["hxwqtmbzkcrnvd"]
      - id: playhead.run.application
        stability: development
        brief: "Installed packages that counted as the application's own code."
        type: string[]
        examples: [["support"]]
      - id: playhead.run.integrations
        stability: development
        brief: "The frameworks that were hooked."
        type: string[]
        examples: [["langgraph"]]
      - id: playhead.run.misfits
        stability: development
        brief: "Why hooks did not fit their libraries. Such a run is not replayed."
        type: string[]
        examples: [["the mcp hook does not fit mcp 9.0"]]
      - id: playhead.run.skip
        stability: development
        brief: "The URL patterns that were left out of the recording."
        type: string[]
        examples: [["*/oauth/token"]]
      - id: playhead.process.python
        stability: development
        brief: "The child program is a Python interpreter, which a replay can start under its own isolation."
        type: boolean
      - id: playhead.files
        stability: development
        brief: "JSON: the state of each file and folder that the node read, or that it changed if it is a stub."
        type: string
        examples: ['[{"path":"/app/notes.txt","kind":"absent"}]']
      - id: playhead.variables
        stability: development
        brief: "JSON: the environment variables that the application read in the node. An unset one is null."
        type: string
        examples: ['{"SHOP":"eu"}']
      - id: playhead.printed
        stability: development
        brief: "JSON: what the node wrote to the standard output of a recorded command, each piece as its order, its place among the events, its lane, its text and how it was written."
        type: string
        examples: ['[[0,3,"","Refunded.","buffered"]]']
      - id: playhead.run.format
        stability: development
        brief: "The version of what the run holds, and of its digest. A run without it has version 1."
        type: int
        examples: [2]
      - id: playhead.run.unsupported
        stability: development
        brief: "What the run used that will not replay."
        type: string[]
        examples: [['psycopg, to reach db:5432']]
      - id: playhead.run.changed_fields
        stability: development
        brief: "The fields and closure variables that changed during the run, and so are not compared."
        type: string[]
        examples: [['Account.calls']]
      - id: playhead.run.changed_files
        stability: development
        brief: "The files that the run changed, which a replay shows as they were then."
        type: string[]
        examples: [['/app/notes.txt']]
      - id: playhead.run.folders
        stability: development
        brief: "The current, home and temporary folders as the run began."
        type: string[]
        examples: [['/app', '/home/app', '/tmp']]
      - id: playhead.run.has_children
        stability: development
        brief: "The run started a process that may have recorded linked runs."
        type: boolean
      - id: playhead.run.started_by
        stability: development
        brief: "For a run of a child process: the span id of the node that started that process or job, and its count there."
        type: string
        examples: ['00f067aa0ba902b7/job#2']
      - id: playhead.run.startup
        stability: development
        brief: "The ids of the runs that hold what the process did outside any request."
        type: string[]
        examples: [['4bf92f3577b34da6a3ce929d0e0e4736']]
      - id: playhead.run.protocol
        stability: development
        brief: "For a request or a job: how it reached the application."
        type: string
        examples: ['asgi', 'wsgi']
      - id: playhead.run.derived_from
        stability: development
        brief: "For a derived recording: the id of the run that it was made from."
        type: string
        examples: ['4bf92f3577b34da6a3ce929d0e0e4736']
      - id: playhead.run.source_signer
        stability: development
        brief: "For a derived recording: the verifier key that signed its source, if one did."
        type: string
        examples: ['playhead-bc1d5bc1041e4d8b+42c1403c+AQ/fbVKxMrKoF6enriZ1z/BQ3FWwFGdpWKre6hJj/2w8']
      - id: playhead.run.source_trust
        stability: development
        brief: "For a derived recording: the verifier keys that must all be trusted for its source to run a stored command. It is absent if the source never could."
        type: string[]
        examples: [['playhead-bc1d5bc1041e4d8b+42c1403c+AQ/fbVKxMrKoF6enriZ1z/BQ3FWwFGdpWKre6hJj/2w8']]
      - id: playhead.run.strays
        stability: development
        brief: "Calls that threads and tasks outside any run made while this run was open."
        type: string[]
        examples: [["tool:refund"]]
