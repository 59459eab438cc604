"""Which keys must be trusted before a recording may run its stored command."""

import playhead_semconv as semconv
from playhead.envelope.recording import Recording


def required_keys(recording: Recording) -> tuple[str, ...]:
    """Return the keys that must all be trusted, or none if the recording can never be trusted.

    A derived recording needs its own signer's key and the keys that its source needed.
    """
    if recording.signer is None:
        return ()
    if recording.origin in ("recorded", "recovered"):
        return (recording.signer,)
    inherited = recording.root.attributes.get(semconv.RUN_SOURCE_TRUST)
    if recording.origin == "derived" and inherited:
        return tuple(dict.fromkeys([recording.signer, *inherited]))
    return ()
