"""Paths as users give them, and as TensorFlow's readers need them."""

import atexit
import os
import shutil
import tempfile

PathLike = str | bytes | os.PathLike

_GLOB_CHARACTERS = frozenset("*?[" if os.name == "nt" else "*?[\\")
_links: dict[str, str] = {}


def as_text(path: PathLike, name: str = "path") -> str:
    """Returns any kind of path as a string."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"`{name}` must be a string or an os.PathLike. Received: {path!r}")
    return os.fsdecode(path)


def is_local(path: str) -> bool:
    return "://" not in path


def looks_like_glob(path: str) -> bool:
    return not _GLOB_CHARACTERS.isdisjoint(path)


def readable_dir(directory: str) -> str:
    """Returns a name for `directory` that TensorFlow's checkpoint readers can open.

    They take a path for a glob pattern and honour no escapes, so a folder such as `units=[64,32]`
    is reached through a symbolic link that lasts as long as the process.
    """
    if not looks_like_glob(directory):
        return directory
    if not is_local(directory):
        raise ValueError(
            f"TensorFlow cannot read checkpoints in the remote folder {directory!r}, because it "
            "takes the name for a glob pattern. Choose a name without *, ?, [ or \\."
        )
    target = os.path.abspath(directory)
    if not os.path.islink(_links.get(target, "")):  # Temporary folders get cleaned on long runs.
        _links[target] = _link_to(target)
    return _links[target]


def readable(prefix: str) -> str:
    """`readable_dir` for the folder that holds a checkpoint."""
    directory, name = os.path.split(prefix)
    return os.path.join(readable_dir(directory), name) if looks_like_glob(directory) else prefix


def _link_to(directory: str) -> str:
    holder = tempfile.mkdtemp(prefix="estimator-link-")
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not a forked child.
            shutil.rmtree(holder, ignore_errors=True)

    link = os.path.join(holder, "dir")
    os.symlink(directory, link, target_is_directory=True)
    return link
