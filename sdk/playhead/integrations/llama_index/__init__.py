"""Hooks LlamaIndex.

Read `workflows` (which include agents) first, then `tools` and `retrieval`. `context` replays a
tool's changes to its workflow, and `task_order` the order of parallel steps. `values` and `ids`
decide what is recorded and compared.
"""

from __future__ import annotations

from functools import partial
from types import ModuleType

from playhead.integrations import Patches
from playhead.integrations.llama_index import context, ids, retrieval, task_order, tools, workflows

_INSTALLERS = (
    ("llama_index.core.schema", ids.install_for_nodes),
    ("llama_index.core.node_parser.node_utils", ids.record_uuids),
    ("llama_index.core.agent.workflow.react_agent", ids.install_for_tool_calls),
    ("llama_index.core.agent.workflow.codeact_agent", ids.install_for_tool_calls),
    ("llama_index.core.tools.types", tools.install),
    ("llama_index.core.tools.function_tool", tools.install_for_functions),
    ("llama_index.core.base.base_retriever", retrieval.install),
    ("llama_index.core.indices.multi_modal.retriever", retrieval.install_for_images),
    ("llama_index.core.base.base_query_engine", retrieval.install_for_query_engines),
    ("workflows.context.context", context.install),
    ("workflows.context.state_store", context.install_for_store),
    ("workflows.runtime.control_loop.runner", workflows.install),
    ("workflows.runtime.types.plugin", task_order.install),
)


def install(patches: Patches, module: ModuleType) -> None:
    for name, installer in _INSTALLERS:
        patches.when_imported(name, partial(installer, patches))
