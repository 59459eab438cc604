"""Attribute names of Playhead's spans.

`semconv/model/` describes the `playhead.*` names as a Weaver registry.

PYTEST_DONT_REWRITE: pytest would warn if it found this package imported before its plugins.
"""

from typing import Final

# Every node.
RUN_ID: Final = "playhead.run.id"
NODE_KIND: Final = "playhead.node.kind"
NODE_NAME: Final = "playhead.node.name"
NODE_PARENT: Final = "playhead.node.parent"
NODE_STATE: Final = "playhead.node.state"
NODE_LATE: Final = "playhead.node.late"
NODE_PARTIAL: Final = "playhead.node.partial"
NODE_SHAPE: Final = "playhead.node.shape"
NODE_SOURCE: Final = "playhead.node.source"
NODE_SITE: Final = "playhead.node.site"
NODE_LANE: Final = "playhead.node.lane"
NODE_ORDER: Final = "playhead.node.order"
NODE_MOMENTS: Final = "playhead.node.moments"
NODE_ABSORBED_CANCEL: Final = "playhead.node.absorbed_cancel"
NODE_CONTROL_FLOW: Final = "playhead.node.control_flow"
INPUT: Final = "playhead.input"
OUTPUT: Final = "playhead.output"
ERROR: Final = "playhead.error"
STREAM: Final = "playhead.stream"
ENTROPY: Final = "playhead.entropy"

# Some kinds of node.
DIALECT: Final = "playhead.dialect"
HTTP_REQUEST_HEADERS: Final = "playhead.http.request.headers"
HTTP_RESPONSE_HEAD: Final = "playhead.http.response.head"
RETRIEVAL_VERSION: Final = "playhead.retrieval.version"
TOOL_SIGNATURE: Final = "playhead.tool.signature"

# A span that has left for a backend or a span file.
CONTENT_CHECKS: Final = "playhead.content.checks"
CONTENT_WITHHELD: Final = "playhead.content.withheld"
REDACTED: Final = "playhead.redacted"

# A node that was read from the span of other instrumentation.
FOREIGN_CUT: Final = "playhead.foreign.cut"
FOREIGN_KEPT: Final = "playhead.foreign.kept"

# The events `playhead.note` and `playhead.check`.
REMARK_NAME: Final = "playhead.remark.name"
REMARK_VALUE: Final = "playhead.remark.value"

# The root of a run.
RUN_STATUS: Final = "playhead.run.status"
RUN_DIGEST: Final = "playhead.run.digest"
RUN_NODE_COUNT: Final = "playhead.run.node_count"
RUN_GAP: Final = "playhead.run.gap"
RUN_ROOT: Final = "playhead.run.root"
RUN_TAGS: Final = "playhead.run.tags"
RUN_LINK: Final = "playhead.run.link"
RUN_RESUMES: Final = "playhead.run.resumes"
RUN_ENTRY_POINT: Final = "playhead.run.entry_point"
RUN_ENTRY_FILE: Final = "playhead.run.entry_file"
RUN_COMMAND: Final = "playhead.run.command"
RUN_BUILD_ID: Final = "playhead.run.build_id"
RUN_VERSIONS: Final = "playhead.run.versions"
RUN_HASH_SEED: Final = "playhead.run.hash_seed"
RUN_REDACTION: Final = "playhead.run.redaction"
RUN_PSEUDONYMS: Final = "playhead.run.pseudonyms"
RUN_PSEUDONYM_KEY_ID: Final = "playhead.run.pseudonym_key_id"
RUN_APPLICATION: Final = "playhead.run.application"
RUN_INTEGRATIONS: Final = "playhead.run.integrations"
RUN_MISFITS: Final = "playhead.run.misfits"
RUN_SKIP: Final = "playhead.run.skip"
RUN_STRAYS: Final = "playhead.run.strays"

# GenAI conventions. Python's own constants lag behind them.
GEN_AI_OPERATION_NAME: Final = "gen_ai.operation.name"
GEN_AI_PROVIDER_NAME: Final = "gen_ai.provider.name"
GEN_AI_AGENT_NAME: Final = "gen_ai.agent.name"
GEN_AI_CONVERSATION_ID: Final = "gen_ai.conversation.id"
GEN_AI_TOOL_NAME: Final = "gen_ai.tool.name"
GEN_AI_TOOL_DEFINITIONS: Final = "gen_ai.tool.definitions"
GEN_AI_TOOL_CALL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
GEN_AI_TOOL_CALL_RESULT: Final = "gen_ai.tool.call.result"
GEN_AI_DATA_SOURCE_ID: Final = "gen_ai.data_source.id"
GEN_AI_RETRIEVAL_QUERY_TEXT: Final = "gen_ai.retrieval.query.text"
GEN_AI_RETRIEVAL_DOCUMENTS: Final = "gen_ai.retrieval.documents"
GEN_AI_REQUEST_MODEL: Final = "gen_ai.request.model"
GEN_AI_REQUEST_TEMPERATURE: Final = "gen_ai.request.temperature"
GEN_AI_REQUEST_TOP_P: Final = "gen_ai.request.top_p"
GEN_AI_REQUEST_TOP_K: Final = "gen_ai.request.top_k"
GEN_AI_REQUEST_MAX_TOKENS: Final = "gen_ai.request.max_tokens"
GEN_AI_REQUEST_SEED: Final = "gen_ai.request.seed"
GEN_AI_REQUEST_FREQUENCY_PENALTY: Final = "gen_ai.request.frequency_penalty"
GEN_AI_REQUEST_PRESENCE_PENALTY: Final = "gen_ai.request.presence_penalty"
GEN_AI_REQUEST_STOP_SEQUENCES: Final = "gen_ai.request.stop_sequences"
GEN_AI_REQUEST_CHOICE_COUNT: Final = "gen_ai.request.choice.count"
GEN_AI_REQUEST_STREAM: Final = "gen_ai.request.stream"
GEN_AI_RESPONSE_ID: Final = "gen_ai.response.id"
GEN_AI_RESPONSE_MODEL: Final = "gen_ai.response.model"
GEN_AI_RESPONSE_FINISH_REASONS: Final = "gen_ai.response.finish_reasons"
GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK: Final = "gen_ai.response.time_to_first_chunk"
GEN_AI_USAGE_INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
GEN_AI_USAGE_OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: Final = "gen_ai.usage.cache_read.input_tokens"
GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: Final = "gen_ai.usage.cache_creation.input_tokens"
GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: Final = "gen_ai.usage.reasoning.output_tokens"
GEN_AI_INPUT_MESSAGES: Final = "gen_ai.input.messages"
GEN_AI_OUTPUT_MESSAGES: Final = "gen_ai.output.messages"
GEN_AI_SYSTEM_INSTRUCTIONS: Final = "gen_ai.system_instructions"
OPENAI_RESPONSE_SYSTEM_FINGERPRINT: Final = "openai.response.system_fingerprint"

# General conventions.
ERROR_TYPE: Final = "error.type"
HTTP_REQUEST_METHOD: Final = "http.request.method"
HTTP_RESPONSE_STATUS_CODE: Final = "http.response.status_code"
SERVER_ADDRESS: Final = "server.address"
SERVER_PORT: Final = "server.port"
URL_FULL: Final = "url.full"
