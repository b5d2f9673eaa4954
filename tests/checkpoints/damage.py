"""Ways in which a checkpoint gets damaged. Each takes its prefix."""

import os
from pathlib import Path


def data(prefix):
    return Path(f"{prefix}.data-00000-of-00001")


def index(prefix):
    return Path(f"{prefix}.index")


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 0xFF
    path.write_bytes(content)


KINDS = {
    "short data": lambda prefix: halve(data(prefix)),
    "empty data": lambda prefix: data(prefix).write_bytes(b""),
    "flipped step": lambda prefix: flip(data(prefix), 0),
    "flipped weight": lambda prefix: flip(data(prefix), -1),
    "no data": lambda prefix: data(prefix).unlink(),
    "short index": lambda prefix: halve(index(prefix)),
    "flipped index": lambda prefix: flip(index(prefix), 20),
    "no index": lambda prefix: index(prefix).unlink(),
}


def contents(directory):
    return {p.name: p.read_bytes() for p in Path(directory).iterdir() if ".ckpt-" in p.name}
