"""Replays "foreign" spans: those that other instrumentation recorded, such as OpenInference.

They hold less than Playhead's own, so such a replay compares what they kept and proves nothing.
`trace` turns the spans into a recording, with the help of `conventions/`. Then read `replayer`,
`span_matcher` and `match_state`. `models` answers model calls, using `request_match` and
`replies`, and `tools` answers tool calls, using `arguments`.
"""
