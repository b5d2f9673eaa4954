"""Runs steps and calls hooks around them, inside one `MonitoredTrainingSession`."""

import dataclasses
from collections.abc import Generator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.start import Start
from .fetching import Fetcher
from .keeping import KeptSession

Hook: TypeAlias = v1.train.SessionRunHook

# What hooks get in `after_run`, by their ids. The key None is for those that asked for nothing.
Answers = dict[int | None, v1.train.SessionRunValues]

# A task of the cluster went away. `MonitoredSession` answers these with a new session.
_PREEMPTION = (tf.errors.AbortedError, tf.errors.UnavailableError)


class Duty(Hook):
    """A built-in hook. Its `after_run` is called only after the steps for which it is due."""

    def due(self) -> bool:
        return True

    def due_at(self) -> int | None:
        """The global step that a call of many steps must not pass, if there is one."""
        return None


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where sessions run, and this task's part in the work."""

    session_config: v1.ConfigProto
    master: str = ""
    is_chief: bool = True
    max_wait_secs: float = 7200
    kept: KeptSession | None = None


class Runner(Hook):
    """Runs `fetches` step after step, as a `MonitoredSession` with `hooks` would.

    A step costs only what it uses: a hook is called for the methods that it overrides, and a step
    with no feeds and no options goes through a prepared call.

    Attributes:
        runs: How many steps have completed.
        values: The values of `fetches` in the latest step.
        feeds: What hooks fed to the latest step, whether or not it completed.
        stopped: Whether the step that just ended was the last.
    """

    def __init__(self, fetches: Sequence[Any], shown: Any = None) -> None:
        """`shown` is what hooks see as the caller's fetches."""
        self.fetches = list(fetches)
        self.runs = 0
        self.values: list[Any] = []
        self.feeds: dict[Any, Any] = {}
        self.stopped = False
        self._arguments = v1.train.SessionRunArgs(self.fetches if shown is None else shown)
        self._nothing = v1.train.SessionRunValues(None, v1.RunOptions(), v1.RunMetadata())

    def steps(
        self, hooks: Sequence[Hook], scaffold: v1.train.Scaffold, start: Start, where: Placement
    ) -> Generator[list[Any], None, None]:
        """Yields the values of each step, until a hook asks to stop or the input ends."""
        self._kept = where.kept
        with _monitored(StartedBy(start, scaffold), [self, *hooks], where) as monitored:
            self._before = [hook for hook in hooks if overrides(hook, "before_run")]
            self._after = [
                (hook, hook.due if isinstance(hook, Duty) else None)
                for hook in hooks
                if overrides(hook, "after_run")
            ]
            while not self.stopped and not monitored.should_stop():
                try:
                    self.step()
                except _PREEMPTION as error:
                    _recover(monitored, error)
                else:
                    yield self.values

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self.session = session
        self._fetcher = (self._kept and self._kept.fetcher) or Fetcher(session)
        self._plain_step = self._fetcher.flat(self.fetches)
        self._context = v1.train.SessionRunContext(self._arguments, session)

    def step(self) -> None:
        context, requests, self.feeds = self._context, {}, {}
        for hook in self._before:
            if (request := hook.before_run(context)) is not None:
                requests[id(hook)] = request
        answers, after = self.execute(requests), self._after
        if answers is None:
            answers, after = {}, [pair for pair in after if id(pair[0]) not in requests]
        others = answers.get(None, self._nothing)
        for hook, due in after:
            if due is None or due():
                self.notify(hook, context, answers.get(id(hook), others))
        self.stopped = self.stopped or context.stop_requested

    def execute(self, requests: dict[int, Any]) -> Answers | None:
        """Runs a step. A subclass returns None if it never came to the step that hooks await."""
        self.values, answers = self._run_with(requests) if requests else (self._plain_step(), {})
        self.runs += 1
        self.observe(self.values)
        return answers

    def observe(self, values: list[Any]) -> None:
        """Sees each step's values before any hook does."""

    def notify(self, hook: Hook, context: v1.train.SessionRunContext, answer: Any) -> None:
        hook.after_run(context, answer)

    def _run_with(self, requests: dict[int, Any]) -> tuple[list[Any], Answers]:
        """Runs a step with what hooks asked for. Hooks that did not ask get the answer `None`."""
        wanted = {key: r.fetches for key, r in requests.items() if r.fetches is not None}
        fetches = [self.fetches, *wanted.values()]
        if any(request.feed_dict or request.options for request in requests.values()):
            self.feeds = _merge_feeds(requests.values())
            options, metadata = _merge_options(requests.values()), v1.RunMetadata()
            results = self.session.run(fetches, self.feeds, options, metadata)
        else:
            _, options, metadata = self._nothing
            results = self._fetcher.run(fetches) if wanted else [self._plain_step()]
        found: dict[int | None, Any] = {None: None, **dict(zip(wanted, results[1:], strict=True))}
        answer = v1.train.SessionRunValues
        return results[0], {key: answer(value, options, metadata) for key, value in found.items()}


def _monitored(scaffold: Any, hooks: list[Hook], where: Placement) -> v1.train.MonitoredSession:
    if where.kept:
        return where.kept.monitored(scaffold, hooks)
    return v1.train.MonitoredTrainingSession(
        master=where.master,
        is_chief=where.is_chief,
        scaffold=scaffold,
        hooks=hooks,
        config=where.session_config,
        max_wait_secs=where.max_wait_secs,
        save_checkpoint_secs=None,
        save_summaries_steps=None,
        log_step_count_steps=None,
    )


def overrides(hook: Hook, method: str, base: type = Hook) -> bool:
    return getattr(getattr(hook, method), "__func__", None) is not getattr(base, method)


def _merge_feeds(requests: Any) -> dict[Any, Any]:
    feeds: dict[Any, Any] = {}
    for request in requests:
        if twice := feeds.keys() & (request.feed_dict or {}).keys():
            raise RuntimeError(f"Only one hook may feed a tensor. Two hooks feed: {list(twice)}")
        feeds.update(request.feed_dict or {})
    return feeds


def _merge_options(requests: Any) -> v1.RunOptions:
    options = v1.RunOptions()
    given = [request.options for request in requests if request.options]
    for one in given:
        options.MergeFrom(one)
    for field in ("trace_level", "timeout_in_ms", "inter_op_thread_pool"):
        setattr(options, field, max((getattr(one, field) for one in given), default=0))
    return options


def _recover(monitored: v1.train.MonitoredSession, error: Exception) -> None:
    """Shows a preemption to `monitored`, which replaces its session and tries again."""
    unseen = [error]

    def fail_once(step_context: object) -> None:
        if unseen:
            raise unseen.pop()

    monitored.run_step_fn(fail_once)


class StartedBy:
    """A scaffold that is the user's own, except that `start` gives the variables their values."""

    init_op = None
    init_feed_dict = None

    def __init__(self, start: Start, scaffold: v1.train.Scaffold) -> None:
        self._start = start
        self._scaffold = scaffold

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scaffold, name)

    def init_fn(self, session: v1.Session) -> None:
        self._start.initialize(session, self._scaffold)
