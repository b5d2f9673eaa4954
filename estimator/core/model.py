"""The place in which `dropin/old_paths.py` still looks for `complete_config`."""

from .arguments import complete_config as completed

__all__ = ["completed"]
