"""A parameter server's part. Its server runs on other threads, so it only has to stay alive."""

import time
from collections.abc import Callable

from ...config import RunConfig
from ..heartbeats import HEARTBEAT_SECS
from .protocol import OVER, no_chief_error, taking_part


def run_parameter_server(
    config: RunConfig, has_ended: Callable[[], bool], is_trained: Callable[[], bool]
) -> None:
    """Returns when the parameter server is no longer needed.

    Args:
        config: This task's config.
        has_ended: Whether the model's folder has the end marker of this job.
        is_trained: Whether it has a checkpoint of the last step.
    """
    with taking_part(config) as table:
        while not (OVER in table.ages or has_ended()):
            if table.secs_since_answer() > config.heartbeat_timeout_secs and is_trained():
                return  # The chief was killed between its last checkpoint and the end marker.
            if table.secs_since_answer() > config.session_creation_timeout_secs:
                raise no_chief_error(config)
            time.sleep(HEARTBEAT_SECS)
