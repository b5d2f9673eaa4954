"""Chooses among versioned folders. Programs import these names, underscores and all."""

import collections
import os
from collections.abc import Callable, Sequence

from ..checkpoints.files import names_in
from ..paths import PathLike, as_text

Path = collections.namedtuple("Path", "path export_version")

Filter = Callable[[Sequence[Path]], list[Path]]


def _get_paths(base_dir: PathLike, parser: Callable[[Path], Path | None]) -> list[Path]:
    """What `parser` makes of each entry in a folder, sorted. It returns None to skip one."""
    base = as_text(base_dir, "base_dir")
    parsed = (parser(Path(os.path.join(base, name), None)) for name in names_in(base))
    return sorted(filter(None, parsed))


def _largest_export_versions(n: int) -> Filter:
    """A filter that passes the `n` highest versions."""

    def newest(paths: Sequence[Path]) -> list[Path]:
        versioned = [path for path in paths if path.export_version is not None]
        return sorted(sorted(versioned, key=lambda path: -path.export_version)[:n])

    return newest


def _negation(f: Filter) -> Filter:
    """A filter that passes what `f` does not."""
    return lambda paths: sorted(set(paths) - set(f(paths)))
