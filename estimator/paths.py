"""Paths as users give them, and as TensorFlow's readers need them."""

import atexit
import os
import posixpath
import shutil
import tempfile

PathLike = str | bytes | os.PathLike

_GLOB_CHARACTERS = frozenset("*?[" if os.name == "nt" else "*?[\\")

# The symbolic link that `readable_dir` has made for each folder.
_links: dict[str, str] = {}


def as_text(path: PathLike, name: str = "path") -> str:
    """Returns any kind of path as a string. `name` is the argument to blame if it is no path."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"`{name}` must be a string or an os.PathLike. Received: {path!r}")
    return os.fsdecode(path)


def scheme_of(path: str) -> str:
    """The scheme of a URL, such as "gs", or "" for a plain path."""
    scheme, separator, _ = path.partition("://")
    return scheme if separator and scheme.replace(".", "").isalnum() else ""


def is_local(path: str) -> bool:
    """Whether `path` is a plain path, which Python's own file functions can open."""
    return not scheme_of(path)


def is_remote(path: str) -> bool:
    """Whether `path` is a URL other than `file://`, which only TensorFlow can open."""
    return scheme_of(path) not in ("", "file")


def without_file_scheme(path: str) -> str:
    """The plain path for a `file://` URL, whose host TensorFlow ignores. Others are unchanged."""
    if scheme_of(path) != "file":
        return path
    return "/" + path.removeprefix("file://").partition("/")[2]


def same_place(one: str, other: str) -> bool:
    """Whether two paths name the same file or folder, however each of them is spelled."""
    return one == other or _canonical(one) == _canonical(other)


def _canonical(path: str) -> str:
    if is_remote(path):
        scheme, _, rest = path.partition("://")
        return f"{scheme}://{posixpath.normpath(rest)}"
    return os.path.realpath(without_file_scheme(path))


def looks_like_glob(path: str) -> bool:
    """Whether TensorFlow's checkpoint readers would take `path` for a pattern."""
    return not _GLOB_CHARACTERS.isdisjoint(path)


def readable_dir(directory: str) -> str:
    """Returns a name for `directory` that TensorFlow's checkpoint readers can open.

    They take a path for a glob pattern and honour no escapes, so a folder such as `units=[64,32]`
    is reached through a symbolic link that lasts as long as the process.

    Raises:
        ValueError: If the folder needs a link, but is remote.
    """
    if not looks_like_glob(directory):
        return directory
    if is_remote(directory):
        raise ValueError(
            f"TensorFlow cannot read checkpoints in the remote folder {directory!r}, because it "
            "takes the name for a glob pattern. Choose a name without *, ?, [ or \\."
        )
    target = _canonical(directory)
    # The link may have vanished, since systems clean their temporary folders during long runs.
    if not os.path.islink(_links.get(target, "")):
        _links[target] = _make_temporary_link(target)
    return _links[target]


def readable(prefix: str) -> str:
    """Returns a name for the checkpoint `prefix` that TensorFlow's readers can open."""
    directory, name = os.path.split(prefix)
    return os.path.join(readable_dir(directory), name) if looks_like_glob(directory) else prefix


def _make_temporary_link(directory: str) -> str:
    holder = tempfile.mkdtemp(prefix="estimator-link-")
    creator = os.getpid()

    @atexit.register
    def remove() -> None:
        # A forked child also runs this when it exits, while its parent still needs the link.
        if os.getpid() == creator:
            shutil.rmtree(holder, ignore_errors=True)

    link = os.path.join(holder, "dir")
    os.symlink(directory, link, target_is_directory=True)
    return link
