"""Marks an edited recording as derived from its source, and signs it."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope import digest
from playhead.envelope.recording import Recording
from playhead.recorder.spans import codec
from playhead.runtime.record_session import current_settings
from playhead.runtime.settings import current_folder
from playhead.runtime.sources.locations import required_keys
from playhead_exporter import otlp


def derive(source: Recording, changed: Recording) -> Recording:
    """Return `changed`, an edited copy of `source`, with new ids and digests and `source`'s id.

    Each linked run is marked as derived from the linked run of `source` with the same id, or else
    from `source`. The result has no signer, and is not trusted. `sign` makes it a bundle.
    """
    sources = {run.id: run for run in source.linked}
    ids = {run.id: secrets.token_hex(16) for run in (changed, *changed.linked)}
    linked = tuple(_derived(sources.get(run.id, source), run, ids) for run in changed.linked)
    return replace(_derived(source, changed, ids), linked=linked)


def sign(derived: Recording, main_runs: int = 1) -> tuple[bytes, str]:
    """Sign a derived recording as this user. Return the bundle and the verifier key.

    For a `RunGroup.joined()`, `main_runs` is the number of the group's runs.
    """
    from playhead_exporter.log.bundles.derived import DerivedRun, derived_bundle, key_for_derived
    from playhead_exporter.log.format.notes import VerifierKey

    def stored(run: Recording) -> DerivedRun:
        bodies = [otlp.encode_data(codec.to_span(run.id, node)) for node in run.nodes]
        return DerivedRun(run.id, bodies, run.gaps)

    like = derived.root.attributes.get(semconv.RUN_SOURCE_SIGNER)
    private = key_for_derived(current_settings().signing_key, current_folder(), like)
    runs = list(map(stored, (derived, *derived.linked)))
    return derived_bundle(runs, private, main_runs), str(VerifierKey.of(private))


def _derived(source: Recording, changed: Recording, ids: Mapping[str, str]) -> Recording:
    stated = changed.root.attributes
    link, sender = stated.get(semconv.RUN_LINK, ""), stated.get(semconv.RUN_SENDER, "")
    facts = {
        semconv.RUN_DERIVED_FROM: source.id,
        semconv.RUN_SOURCE_SIGNER: source.signer,
        semconv.RUN_SOURCE_TRUST: required_keys(source),
        semconv.RUN_LINK: ids.get(link, link),
        semconv.RUN_SENDER: ids.get(sender, sender),
        semconv.RUN_STARTUP: tuple(ids.get(x, x) for x in stated.get(semconv.RUN_STARTUP, ())),
        semconv.RUN_DIGEST: changed.digest
        and digest.run_digest(map(digest.leaf, changed.nodes), changed.format),
    }
    attributes = {key: value for key, value in stated.items() if key not in facts}
    attributes |= {key: value for key, value in facts.items() if value}
    nodes = replace(changed.root, attributes=attributes), *changed.nodes[1:]
    untrusted = tuple(replace(node, trusted=False) for node in nodes)
    return Recording(ids[changed.id], untrusted, changed.gaps, origin="derived")
