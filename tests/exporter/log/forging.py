"""Takes bundles apart and makes them, as someone who has only `docs/format.md` would."""

from base64 import b64encode
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.log import merkle
from playhead_exporter.log.notes import VerifierKey, sign_note
from playhead_exporter.log.packing import zstd
from tests.exporter.log.independent_verifier import root_of

FIRST_LINE = b"playhead bundle v1\n"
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
    """The key, the checkpoint and the signed list."""
    run_id: bytes
    entries: list[Part]

    @classmethod
    def read(cls, path):
        read = BytesIO(unpacked(path)).read

        def integer(size):
            return int.from_bytes(read(size))

        texts = [read(integer(4)).decode() for _ in range(3)]
        run_id, count, _ = read(16), integer(4), integer(8)
        entries = []
        for _ in range(count):
            number, leaf, salt, hashes, size = (
                integer(8),
                read(95),
                read(32),
                integer(1),
                integer(4),
            )
            entries.append(Part(number, leaf, salt, [read(32) for _ in range(hashes)], read(size)))
        return cls(texts, run_id, entries)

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

    def write(self, path, *, count=None, size=None):
        """`count` and `size` are stated in place of the true ones."""
        count = len(self.entries) if count is None else count
        size = sum(len(entry.body) for entry in self.entries) if size is None else size
        with open(path, "wb") as file:
            file.write(FIRST_LINE)
            with zstd.ZstdFile(file, "w") as stream:
                for text in map(str.encode, self.texts):
                    stream.write(len(text).to_bytes(4) + text)
                stream.write(self.run_id + count.to_bytes(4) + size.to_bytes(8))
                for entry in self.entries:
                    stream.write(entry.number.to_bytes(8) + entry.leaf + entry.salt)
                    stream.write(bytes([len(entry.proof)]) + len(entry.body).to_bytes(4))
                    stream.write(b"".join(entry.proof))
                    stream.write(entry.body)
        return str(path)


def unpacked(path):
    return bytearray(zstd.decompress(Path(path).read_bytes().removeprefix(FIRST_LINE)))


def repack(path, data):
    Path(path).write_bytes(FIRST_LINE + zstd.compress(data))
