name: playhead
description: The attributes that Playhead adds to OpenTelemetry spans.
schema_url: https://playhead.example/schemas/0.1.0
