groups:
  - id: event.playhead.note
    type: event
    name: playhead.note
    stability: development
    brief: A plan, a reflection or a reason, given while the node was at work.
    attributes:
      - { ref: playhead.remark.name, requirement_level: required }
      - { ref: playhead.remark.value, requirement_level: required }
      - { ref: playhead.node.lane, requirement_level: recommended }
      - { ref: playhead.node.site, requirement_level: recommended }
  - id: event.playhead.check
    type: event
    name: playhead.check
    stability: development
    brief: A verification step, and its outcome.
    attributes:
      - { ref: playhead.remark.name, requirement_level: required }
      - { ref: playhead.remark.value, requirement_level: required }
      - { ref: playhead.node.lane, requirement_level: recommended }
      - { ref: playhead.node.site, requirement_level: recommended }
