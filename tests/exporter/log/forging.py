"""Takes bundles apart and makes them, as someone who has only `docs/reference/format.md` would."""

from base64 import b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from io import BytesIO
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.notes import VerifierKey, sign_note
from playhead_exporter.zstd_compat import zstd
from tests.exporter.log.independent_verifier import root_of

STRANGER = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
STRANGERS_KEY = str(VerifierKey.of(STRANGER))


@dataclass
class Part:
    number: int
    leaf: bytes
    salt: bytes
    proof: list[bytes]
    body: bytes


@dataclass
class Parts:
    texts: list[str]
    """The key, the checkpoint and, unless the bundle is of version 3, the signed list."""
    run_id: bytes
    entries: list[Part]
    linked: list["Parts"] = field(default_factory=list)
    """The further runs of a bundle of version 2. Of their texts, only the checkpoint is written."""

    @classmethod
    def read(cls, path):
        read = BytesIO(unpacked(path)).read

        def integer(size):
            return int.from_bytes(read(size))

        def entry():
            number, leaf, salt = integer(8), read(95), read(32)
            hashes, size = integer(1), integer(4)
            return Part(number, leaf, salt, [read(32) for _ in range(hashes)], read(size))

        def run(texts):
            run_id, count, _ = read(16), integer(4), integer(8)
            return cls(texts, run_id, [entry() for _ in range(count)])

        has_list = not Path(path).read_bytes().startswith(b"playhead bundle v3")
        first = run([read(integer(4)).decode() for _ in range(2 + has_list)])
        while size := integer(4):
            first.linked.append(run(["", read(size).decode(), ""]))
        return first

    @classmethod
    def signed(cls, run_id, bodies):
        """A flawless bundle of any bodies, under a key that nobody trusts."""
        run_id, salt, leaves, hashes = bytes.fromhex(run_id), bytes(32), [], []
        for position, body in enumerate(bodies):
            (salted := sha256(salt)).update(body)
            head = b"\1\1\1" + bytes(8) + run_id + position.to_bytes(4)
            leaves.append(head + salted.digest() + (hashes[-1] if hashes else bytes(32)))
            hashes.append(merkle.hash_leaf(leaves[-1]))

        def subtrees(level, index):
            return root_of(hashes[index << level : (index + 1) << level])

        checkpoint = f"playhead/{'0' * 32}\n{len(leaves)}\n{b64encode(root_of(hashes)).decode()}\n"
        joined = b64encode(sha256(b"".join(leaves)).digest()).decode()
        listed = f"playhead run list v1\n{checkpoint}{run_id.hex()}\n{len(leaves)}\n{joined}\n"
        texts = [STRANGERS_KEY, sign_note(checkpoint, STRANGER), sign_note(listed, STRANGER)]
        entries = [
            Part(number, leaf, salt, merkle.prove_inclusion(number, len(leaves), subtrees), body)
            for number, (leaf, body) in enumerate(zip(leaves, bodies, strict=True))
        ]
        return cls(texts, run_id, entries)

    def with_linked(self, linked):
        """Runs that `signed` made, as one flawless bundle."""
        lists = "".join(run.texts[2].rpartition("\n\n")[0] + "\n" for run in (self, *linked))
        joined = b64encode(sha256(lists.encode()).digest()).decode()
        listed = sign_note(f"playhead run list v2\n{len(linked) + 1}\n{joined}\n", STRANGER)
        return Parts([*self.texts[:2], listed], self.run_id, self.entries, linked)

    def write(self, path, *, count=None, size=None):
        """`count` and `size` are stated in place of the true ones, for the last run."""
        *earlier, last = self, *self.linked
        with open(path, "wb") as file:
            version = 3 if len(self.texts) == 2 else 2 if self.linked else 1
            file.write(b"playhead bundle v%d\n" % version)
            with zstd.ZstdFile(file, "w") as stream:
                for run in earlier:
                    run._write_run(stream, run is self, None, None)
                last._write_run(stream, not earlier, count, size)
        return str(path)

    def _write_run(self, stream, is_first, count, size):
        count = len(self.entries) if count is None else count
        size = sum(len(entry.body) for entry in self.entries) if size is None else size
        for text in map(str.encode, self.texts if is_first else self.texts[1:2]):
            stream.write(len(text).to_bytes(4) + text)
        stream.write(self.run_id + count.to_bytes(4) + size.to_bytes(8))
        for entry in self.entries:
            stream.write(entry.number.to_bytes(8) + entry.leaf + entry.salt)
            stream.write(bytes([len(entry.proof)]) + len(entry.body).to_bytes(4))
            stream.write(b"".join(entry.proof))
            stream.write(entry.body)


def unpacked(path):
    return bytearray(zstd.decompress(Path(path).read_bytes().partition(b"\n")[2]))


def repack(path, data):
    """Replace the content of a bundle, under the first line that it has."""
    first_line = Path(path).read_bytes().partition(b"\n")[0]
    Path(path).write_bytes(first_line + b"\n" + zstd.compress(data))
