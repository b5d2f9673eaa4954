"""File access that holds up on an object store, where requests fail and folders are an illusion.

`tf.io.gfile` raises on the first failure, and some of its functions report a failed request as a
missing file. The functions here retry, and say that a file is missing only if the store says so.
"""

from .event_files import shared_summary_writer
from .folders import is_half_published, publish_folder, remove_folder, upload_folder
from .operations import (
    DRAFT_NAME,
    check_scheme,
    copy,
    exists,
    is_folder,
    list_names,
    make_folder,
    read,
    read_json,
    remove,
    rename,
    stat,
    sync,
    write_atomically,
)
from .polling import Poller, poll_interval_secs
from .retries import StorageOutageError, cause_of, is_lost_task, retry

__all__ = [
    "DRAFT_NAME",
    "Poller",
    "StorageOutageError",
    "cause_of",
    "check_scheme",
    "copy",
    "exists",
    "is_folder",
    "is_half_published",
    "is_lost_task",
    "list_names",
    "make_folder",
    "poll_interval_secs",
    "publish_folder",
    "read",
    "read_json",
    "remove",
    "remove_folder",
    "rename",
    "retry",
    "shared_summary_writer",
    "stat",
    "sync",
    "upload_folder",
    "write_atomically",
]
