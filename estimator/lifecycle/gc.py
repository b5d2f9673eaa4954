"""Filters that choose among versioned folders, for programs that write their own exporters.

The names have underscores because programs import them that way from 2.15's module `gc`.
"""

import collections
import os
from collections.abc import Callable, Sequence

from .. import storage
from ..paths import PathLike, as_text

Path = collections.namedtuple("Path", "path export_version")

Filter = Callable[[Sequence[Path]], list[Path]]


def _get_paths(base_dir: PathLike, parser: Callable[[Path], Path | None]) -> list[Path]:
    """Lists the versions in a folder.

    Args:
        base_dir: The folder.
        parser: Takes the `Path` of each entry, and returns it with its `export_version` filled in,
            or None to leave it out.

    Returns:
        What `parser` returned, sorted by path.
    """
    base = as_text(base_dir, "base_dir")
    parsed = (parser(Path(os.path.join(base, name), None)) for name in storage.list_names(base))
    return sorted(filter(None, parsed))


def _largest_export_versions(n: int) -> Filter:
    """Returns a filter that keeps the `n` highest versions."""

    def keep_highest(paths: Sequence[Path]) -> list[Path]:
        versioned = [path for path in paths if path.export_version is not None]
        highest_first = sorted(versioned, key=lambda path: path.export_version, reverse=True)
        return sorted(highest_first[:n])

    return keep_highest


def _negation(f: Filter) -> Filter:
    """Returns a filter that keeps what the filter `f` drops."""
    return lambda paths: sorted(set(paths) - set(f(paths)))
