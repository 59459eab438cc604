groups:
  - id: span.playhead.node
    type: span
    span_kind: internal
    stability: development
    brief: One call that crossed the boundary.
    attributes:
      - { ref: playhead.run.id, requirement_level: required }
      - { ref: playhead.node.kind, requirement_level: required }
      - { ref: playhead.node.name, requirement_level: required }
      - { ref: playhead.node.parent, requirement_level: recommended }
      - { ref: playhead.node.state, requirement_level: required }
      - { ref: playhead.node.late, requirement_level: recommended }
      - { ref: playhead.node.partial, requirement_level: recommended }
      - { ref: playhead.node.shape, requirement_level: recommended }
      - { ref: playhead.node.source, requirement_level: recommended }
      - { ref: playhead.node.site, requirement_level: recommended }
      - { ref: playhead.node.lane, requirement_level: recommended }
      - { ref: playhead.node.order, requirement_level: recommended }
      - { ref: playhead.node.moments, requirement_level: recommended }
      - { ref: playhead.node.absorbed_cancel, requirement_level: recommended }
      - { ref: playhead.node.control_flow, requirement_level: recommended }
      - { ref: playhead.node.setup, requirement_level: recommended }
      - { ref: playhead.node.inherited, requirement_level: recommended }
      - { ref: playhead.input, requirement_level: required }
      - { ref: playhead.output, requirement_level: recommended }
      - { ref: playhead.error, requirement_level: recommended }
      - { ref: playhead.stream, requirement_level: recommended }
      - { ref: playhead.entropy, requirement_level: recommended }
      - { ref: playhead.process.python, requirement_level: recommended }
      - { ref: playhead.files, requirement_level: recommended }
      - { ref: playhead.variables, requirement_level: recommended }
      - { ref: playhead.printed, requirement_level: recommended }
      - { ref: playhead.content.checks, requirement_level: recommended }
      - { ref: playhead.content.withheld, requirement_level: recommended }
      - { ref: playhead.redacted, requirement_level: recommended }
      - { ref: playhead.foreign.cut, requirement_level: recommended }
      - { ref: playhead.foreign.kept, requirement_level: recommended }
      - { ref: playhead.tool.signature, requirement_level: recommended }
      - { ref: playhead.dialect, requirement_level: recommended }
      - { ref: playhead.http.request.headers, requirement_level: recommended }
      - { ref: playhead.http.response.head, requirement_level: recommended }
      - { ref: playhead.retrieval.version, requirement_level: recommended }
  - id: span.playhead.run
    type: span
    span_kind: internal
    stability: development
    brief: The root node of a run.
    extends: span.playhead.node
    attributes:
      - { ref: playhead.run.status, requirement_level: required }
      - { ref: playhead.run.digest, requirement_level: recommended }
      - { ref: playhead.run.node_count, requirement_level: recommended }
      - { ref: playhead.run.gap, requirement_level: recommended }
      - { ref: playhead.run.root, requirement_level: required }
      - { ref: playhead.run.tags, requirement_level: recommended }
      - { ref: playhead.run.automatic_tags, requirement_level: recommended }
      - { ref: playhead.run.link, requirement_level: recommended }
      - { ref: playhead.run.resumes, requirement_level: recommended }
      - { ref: playhead.run.sender, requirement_level: recommended }
      - { ref: playhead.run.entry_point, requirement_level: recommended }
      - { ref: playhead.run.entry_file, requirement_level: recommended }
      - { ref: playhead.run.command, requirement_level: recommended }
      - { ref: playhead.run.build_id, requirement_level: recommended }
      - { ref: playhead.run.versions, requirement_level: recommended }
      - { ref: playhead.run.hash_seed, requirement_level: recommended }
      - { ref: playhead.run.redaction, requirement_level: recommended }
      - { ref: playhead.run.pseudonyms, requirement_level: recommended }
      - { ref: playhead.run.pseudonym_key_id, requirement_level: recommended }
      - { ref: playhead.run.application, requirement_level: recommended }
      - { ref: playhead.run.integrations, requirement_level: recommended }
      - { ref: playhead.run.misfits, requirement_level: recommended }
      - { ref: playhead.run.skip, requirement_level: recommended }
      - { ref: playhead.run.strays, requirement_level: recommended }
      - { ref: playhead.run.format, requirement_level: recommended }
      - { ref: playhead.run.unsupported, requirement_level: recommended }
      - { ref: playhead.run.changed_fields, requirement_level: recommended }
      - { ref: playhead.run.changed_files, requirement_level: recommended }
      - { ref: playhead.run.folders, requirement_level: recommended }
      - { ref: playhead.run.has_children, requirement_level: recommended }
      - { ref: playhead.run.started_by, requirement_level: recommended }
      - { ref: playhead.run.startup, requirement_level: recommended }
      - { ref: playhead.run.protocol, requirement_level: recommended }
      - { ref: playhead.run.derived_from, requirement_level: recommended }
      - { ref: playhead.run.source_signer, requirement_level: recommended }
      - { ref: playhead.run.source_trust, requirement_level: recommended }
