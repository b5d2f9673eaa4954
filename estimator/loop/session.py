"""Creates the `MonitoredSession` in which a loop runs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tensorflow.compat import v1

from ..checkpoints.weight_source import WeightSource
from .embedding_lookups import config_for_lookups, protect_lookups
from .hooks.base import Hook
from .reusable_session import ReusableSession


@dataclasses.dataclass(frozen=True)
class SessionTarget:
    """Where and how a loop's session is created.

    Attributes:
        session_config: The configuration of the session.
        master: The server that runs it, or "" for this process.
        is_chief: Whether it initializes the variables. If not, it waits until another task has.
        max_wait_secs: The longest that it waits for that.
        reusable: A session that is kept between calls, to use instead of a new one.
    """

    session_config: v1.ConfigProto
    master: str = ""
    is_chief: bool = True
    max_wait_secs: float = 7200
    reusable: ReusableSession | None = None


class ScaffoldWithWeights:
    """Acts as the user's scaffold, except that the variables get their values from `weights`."""

    init_op = None
    init_feed_dict = None

    def __init__(self, scaffold: v1.train.Scaffold, weights: WeightSource) -> None:
        self._scaffold = scaffold
        self._weights = weights

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scaffold, name)

    def init_fn(self, session: v1.Session) -> None:
        self._weights.initialize(session, self._scaffold)


def monitored_session(
    target: SessionTarget, scaffold: v1.train.Scaffold, weights: WeightSource, hooks: Sequence[Hook]
) -> v1.train.MonitoredSession:
    """Creates the session, with none of TensorFlow's default hooks and no checkpoint folder."""
    protect_lookups(v1.get_default_graph())
    scaffold = ScaffoldWithWeights(scaffold, weights)
    if target.reusable:
        return target.reusable.monitored(scaffold, hooks)
    return v1.train.MonitoredTrainingSession(
        master=target.master,
        is_chief=target.is_chief,
        scaffold=scaffold,
        hooks=hooks,
        config=config_for_lookups(v1.get_default_graph(), target.session_config),
        max_wait_secs=target.max_wait_secs,
        save_checkpoint_secs=None,
        save_summaries_steps=None,
        log_step_count_steps=None,
    )


def recover(monitored: v1.train.MonitoredSession, error: Exception) -> None:
    """Has `monitored` replace its session after `error`, which a step raised outside of it.

    A `MonitoredSession` recovers only from errors that it sees, so this raises the error once
    more inside a step function.
    """
    unraised = [error]

    def fail_once(step_context: object) -> None:
        if unraised:
            raise unraised.pop()

    monitored.run_step_fn(fail_once)
