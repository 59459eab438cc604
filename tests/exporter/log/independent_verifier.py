"""A verifier written from docs/reference/format.md. It imports nothing of Playhead.

It checks all that is signed, but not the derived columns of the index. A failed check raises.
"""

import hmac
import sqlite3
import sys
import zlib
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from contextlib import closing
from hashlib import blake2b, sha256
from io import BytesIO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def digest(*parts):
    return sha256(b"".join(parts)).digest()


def require(holds, step):
    if not holds:
        raise ValueError(step)


def signed_text(note, key):
    name, key_id, encoded = key.split("+", 2)
    typed = b64decode(encoded)
    require(typed[0] == 1 and digest(name.encode(), b"\n", typed)[:4].hex() == key_id, "key")
    text, _, lines = note.rpartition("\n\n")
    for line in lines.splitlines():
        dash, signer, signature = line.split(" ")
        if (dash, signer, b64decode(signature)[:4].hex()) == ("—", name, key_id):
            public = Ed25519PublicKey.from_public_bytes(typed[1:])
            public.verify(b64decode(signature)[4:], f"{text}\n".encode())
            return f"{text}\n"
    raise ValueError("signatures")


def split(size):
    return 1 << (size - 1).bit_length() - 1


def root_of(hashes):
    if len(hashes) < 2:
        return hashes[0] if hashes else digest()
    left = split(len(hashes))
    return digest(b"\1", root_of(hashes[:left]), root_of(hashes[left:]))


def root_from(proof, number, size, leaf_hash):
    if size == 1:
        require(not proof and number == 0, "tree")
        return leaf_hash
    *lower, sibling = proof
    left = split(size)
    if number < left:
        return digest(b"\1", root_from(lower, number, left, leaf_hash), sibling)
    return digest(b"\1", sibling, root_from(lower, number - left, size - left, leaf_hash))


def varints(data):
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield value
            value = shift = 0


def check_rotations(rotations, log_name, key):
    for number, body in reversed(rotations):
        text = signed_text(body.decode(), key)
        *start, old, new = text.splitlines()
        require([*start, new] == ["playhead key rotation v1", log_name, str(number), key], "keys")
        require(signed_text(body.decode(), key := old) == text, "keys")


def verify_log(file, erased_by_siblings=()):
    """The verifier key, and the bodies of all entries. An erased one is None."""
    with closing(sqlite3.connect(file)) as database:
        require(database.execute("PRAGMA application_id").fetchone() == (0x504C4844,), "format")
        require(database.execute("PRAGMA user_version").fetchone() in ((1,), (2,)), "format")
        ((key, checkpoint),) = database.execute("SELECT key, checkpoint FROM head")
        tree = dict(database.execute("SELECT place, hash FROM tree"))
        rows = database.execute(
            "SELECT number, leaf, bases, body, id, seed"
            " FROM entries LEFT JOIN runs USING (run) ORDER BY number"
        ).fetchall()
    hashes, bodies, positions, previous = [], [], Counter(), bytes(32)
    rotations, gone = [], defaultdict(bytes)
    for number, leaf, bases, packed, run_id, seed in rows:
        leaf += previous[4:] if number % 16 else b""
        require(number == len(hashes) and leaf[0] == 1 and leaf[63:] == previous, "chain")
        hashes.append(previous := digest(b"\0", leaf))
        if leaf[1] not in (4, 5):
            require(int.from_bytes(leaf[27:31]) == positions[leaf[11:27]], "completeness")
            positions[leaf[11:27]] += 1
        if packed is None:
            gone[leaf[11:27]] += number.to_bytes(8)
            bodies.append(None)
            continue
        prefix = b"".join(bodies[number - back] for back in varints(bases))
        dictionary = zstd.ZstdDict(prefix, is_raw=True).as_prefix if prefix else None
        bodies.append(body := zstd.decompress(bytes.fromhex("28b52ffd") + packed, dictionary))
        if leaf[1] in (4, 5):
            salt = bytes(32)
            rotations += [(number, body)] * (leaf[1] == 4)
        else:
            salt = digest(seed, number.to_bytes(8))
            require(leaf[11:27] == run_id, "index")
        require(digest(salt, body) == leaf[31:63], "chain")
        require(leaf[1] != 3 or body == gone.pop(run_id, None), "completeness")
    for place, stored in tree.items():
        end, level = divmod(place, 64)
        require(stored == root_of(hashes[end - 2**level : end]), "tree")
    log_name, size, root = signed_text(checkpoint, key).splitlines()
    for run_id, numbers in gone.items():
        require(f"{log_name}\n".encode() + run_id + numbers in erased_by_siblings, "completeness")
    check_rotations(rotations, log_name, key)
    require((int(size), b64decode(root)) == (len(hashes), root_of(hashes)), "tree")
    return key, bodies


def read_journal(data, private_key):
    """The kind, run id and body of each record. `private_key` is the log's 32 raw bytes."""
    header, at, mac, records = data[:116], 116, b"", []
    require(header.startswith(b"playhead journal v1\n"), "format")
    mac_key = hmac.digest(private_key, header, "sha256")
    while any(frame := data[at : at + 25]):
        require(zlib.crc32(frame[:21]).to_bytes(4) == frame[21:], "frame")
        end = at + 25 + int.from_bytes(frame[17:21])
        body = data[at + 25 : end]
        mac = blake2b(mac + frame + digest(body), key=mac_key, digest_size=32).digest()
        require(data[end : end + 65] == digest(body) + mac + b"\n", "chain")
        opened = bytes(byte ^ 128 for byte in body)
        records.append((frame[0], frame[1:17], opened))
        at = end + 65
    return records


def fields_of(message, wanted):
    """The values of a protobuf field that has a length."""
    stream = BytesIO(message)

    def varint():
        return next(varints(byte[0] for byte in iter(lambda: stream.read(1), b"")), None)

    while (tag := varint()) is not None:
        number, kind = divmod(tag, 8)
        size = {1: 8, 5: 4}.get(kind) or varint()
        value = stream.read(size) if kind else None
        if number == wanted:
            yield value


def span_in(body):
    """The span's message, and its attributes that are text, a truth value or an integer."""
    ((span,),) = (fields_of(scope, 2) for x in fields_of(body, 1) for scope in fields_of(x, 2))
    stated = {}
    for pair in fields_of(span, 9):
        for value in fields_of(pair, 2):
            is_number = value[:1] in (b"\x10", b"\x18")
            found = varints(value[1:]) if is_number else map(bytes.decode, fields_of(value, 1))
            stated[next(fields_of(pair, 1)).decode()] = next(found, None)
    return span, stated


def is_finished(spans):
    seen, ended, counts = set(), set(), []
    for span, stated in map(span_in, spans):
        seen.add(span_id := next(fields_of(span, 2)))
        is_final = stated.get("playhead.node.state") != "open"
        if is_final or stated.get("playhead.node.late"):
            ended.add(span_id)
        has_parent = any(next(fields_of(span, 4), b""))
        is_below = "playhead.node.parent" in stated if "playhead.run.id" in stated else has_parent
        if is_final and not is_below:
            counts.append(stated.get("playhead.run.node_count") or 0)
    return bool(counts) and len(seen) >= counts[-1] and seen == ended


def parent_in(body):
    """The run that a root names as the one whose child process recorded it."""
    _, texts = span_in(body)
    if "playhead.run.started_by" in texts and "playhead.node.parent" not in texts:
        return texts.get("playhead.run.link")


def startups_in(body):
    """The start-up runs that a root lists."""
    span, _ = span_in(body)
    pairs = (x for x in fields_of(span, 9) if next(fields_of(x, 1)) == b"playhead.run.startup")
    arrays = (array for x in pairs for value in fields_of(x, 2) for array in fields_of(value, 5))
    return {next(fields_of(each, 1)).decode() for array in arrays for each in fields_of(array, 1)}


def read_run(read, key, checkpoint):
    """The run's id, the text of its list, its parent, its bodies, and those that are spans."""

    def integer(size):
        return int.from_bytes(read(size))

    run_id, count, total = read(16), integer(4), integer(8)
    text = signed_text(checkpoint, key)
    log_name, size, root = text.splitlines()
    leaves, bodies, spans, rotations, parent, last = [], [], [], [], None, -1
    for _ in range(count):
        number, leaf, salt, hashes, length = integer(8), read(95), read(32), integer(1), integer(4)
        proof, body = [read(32) for _ in range(hashes)], read(length)
        require(digest(salt, body) == leaf[31:63], "chain")
        require(root_from(proof, number, int(size), digest(b"\0", leaf)) == b64decode(root), "tree")
        leaves.append(leaf)
        total -= length
        if leaf[1] == 4 and not bodies:
            rotations.append((number, body))
            continue
        require(number > last, "chain")
        if bodies and number == last + 1:
            require(leaf[63:] == digest(b"\0", leaves[-2]), "chain")
        require(leaf[11:31] == run_id + len(bodies).to_bytes(4), "completeness")
        bodies.append(body)
        spans += [body] * (leaf[1] == 1)
        parent = parent or (parent_in(body) if leaf[1] == 1 else None)
        last = number
    check_rotations(rotations, log_name, key)
    require(not total, "format")
    listed = f"{run_id.hex()}\n{count}\n{b64encode(digest(*leaves)).decode()}\n"
    return run_id.hex(), f"playhead run list v1\n{text}{listed}", parent, bodies, spans


def verify_bundle(data):
    """The verifier key, and the bodies of the entries of all its runs."""
    first_line, _, frame = data.partition(b"\n")
    read = BytesIO(zstd.decompress(frame)).read
    version = int(first_line.removeprefix(b"playhead bundle v"))
    mains = int.from_bytes(read(4)) if version == 4 else 1
    texts = (read(int.from_bytes(read(4))).decode() for _ in range(2 if version == 3 else 3))
    key, checkpoint, *signed = texts
    runs = [read_run(read, key, checkpoint)]
    while length := read(4):
        runs.append(read_run(read, key, read(int.from_bytes(length)).decode()))
    ids, lists, parents, bodies, spans = zip(*runs, strict=True)
    require(mains <= len(runs) and (mains > 1) == (version == 4), "format")
    if version < 3 or any(signed):
        require(version in (min(len(runs), 2), 4), "format")
        joined = b64encode(digest("".join(lists).encode())).decode()
        whole = f"playhead run list v2\n{len(runs)}\n{joined}\n" if runs[1:] else lists[0]
        whole = f"playhead run list v3\n{mains}\n{len(runs)}\n{joined}\n" if mains > 1 else whole
        require(signed_text(signed[0], key) == whole, "index")
    else:
        require(all(map(is_finished, spans[:mains])), "completeness")
        require(list(ids) == sorted(ids[:mains]) + sorted(ids[mains:]), "completeness")
    linked = set(ids[:mains])
    for _ in runs:
        linked |= {id for id, parent in zip(ids, parents, strict=True) if parent in linked}
        reached = (each for id, each in zip(ids, spans, strict=True) if id in linked)
        linked |= {id for each in reached for body in each for id in startups_in(body)} & set(ids)
    require(len(linked) == len(runs), "completeness")
    return key, [body for each in bodies for body in each]
