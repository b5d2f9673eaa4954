"""Runs steps and calls hooks around them. Training, evaluation and prediction all use this."""

import dataclasses
from collections.abc import Collection, Generator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.weight_source import WeightSource
from ..graphs import attached
from ..spec import Nest
from .fetching import Fetcher
from .hooks.base import Hook, ScheduledHook, overrides
from .session import SessionTarget, monitored_session, recover

# What hooks returned from `before_run`, by the id of the hook.
Requests = dict[int, v1.train.SessionRunArgs]
# What hooks get in `after_run`, by the id of the hook. The key None is for all other hooks.
Results = dict[int | None, v1.train.SessionRunValues]

# These mean that a task of the cluster has restarted or gone. A new session may work again.
PREEMPTION_ERRORS = (tf.errors.AbortedError, tf.errors.UnavailableError)


@dataclasses.dataclass
class ExtraFeeds:
    """Attached to a graph, these are fed to each step that a hook feeds."""

    feeds: dict[tf.Tensor, Any]


class Runner(Hook):
    """Runs `fetches` step after step, with the same calls of hooks that a `MonitoredSession` makes.

    A `MonitoredSession` creates the session and recovers it. Its only hook is the runner, which
    passes `begin`, `after_create_session` and `end` on to the real hooks. Steps bypass it for
    speed: a hook is called only for the methods that it overrides, and a step with no feeds and no
    options is one prepared call.

    Args:
        fetches: What each step runs.
        original_fetches: What hooks see in `run_context.original_args`. By default, `fetches`.

    Attributes:
        runs: How many steps have completed.
        values: The values of `fetches` in the latest step.
        feeds: What hooks fed to the latest step, whether or not it completed.
        stopped: Whether the step that just ended was the last.
    """

    def __init__(self, fetches: Sequence[Nest], original_fetches: Nest = None) -> None:
        self.fetches = list(fetches)
        self.runs = 0
        self.values: list[Any] = []
        self.feeds: dict[tf.Tensor | str, Any] = {}
        self.stopped = False
        self._original_args = v1.train.SessionRunArgs(
            self.fetches if original_fetches is None else original_fetches
        )
        self._no_result = v1.train.SessionRunValues(None, v1.RunOptions(), v1.RunMetadata())

    def steps(
        self,
        hooks: Sequence[Hook],
        scaffold: v1.train.Scaffold,
        weights: WeightSource,
        target: SessionTarget,
    ) -> Generator[list[Any], None, None]:
        """Yields the values of each step, until a hook asks to stop or the input ends."""
        self._hooks, self._target = hooks, target
        with monitored_session(target, scaffold, weights, [self]) as monitored:
            self._before_run_hooks = [hook for hook in hooks if overrides(hook, "before_run")]
            self._after_run_hooks = [
                (hook, hook.is_due if isinstance(hook, ScheduledHook) else None)
                for hook in hooks
                if overrides(hook, "after_run")
            ]
            while not self.stopped and not monitored.should_stop():
                try:
                    self.step()
                except PREEMPTION_ERRORS as error:
                    recover(monitored, error)
                else:
                    yield self.values

    def begin(self) -> None:
        for hook in self._hooks:
            self.call_hook(hook, "begin")

    def after_create_session(self, session: v1.Session, coord: v1.train.Coordinator) -> None:
        self.prepare(session)
        self._context = v1.train.SessionRunContext(
            self._original_args, self.session_for_hooks(session)
        )
        for hook in self._hooks:
            self.call_hook(hook, "after_create_session", self._context.session, coord)

    def end(self, session: v1.Session) -> None:
        for hook in self._hooks:
            self.call_hook(hook, "end", self._context.session)

    def step(self) -> None:
        """Calls the hooks' `before_run`, runs the session, and calls the hooks' `after_run`."""
        context, requests, self.feeds = self._context, {}, {}
        for hook in self._before_run_hooks:
            if (request := self.call_before_run(hook, context)) is not None:
                requests[id(hook)] = request

        results, hooks = self.execute(requests), self._after_run_hooks
        if results is None:
            results, hooks = {}, [pair for pair in hooks if id(pair[0]) not in requests]

        default = results.get(None, self._no_result)
        for hook, is_due in hooks:
            if is_due is None or is_due():
                self.call_after_run(hook, context, results.get(id(hook), default))
        self.stopped = self.stopped or context.stop_requested

    # Subclasses extend the methods below.

    def prepare(self, session: v1.Session) -> None:
        """Is called with each new session, before any hook sees it."""
        self.session = session
        with session.graph.as_default():
            self._extra_feeds = (attached(ExtraFeeds) or ExtraFeeds({})).feeds
        reusable = self._target.reusable
        self._fetcher = (reusable and reusable.fetcher) or Fetcher(session)
        self._run_plain_step = self._fetcher.prepared(self.fetches)

    def session_for_hooks(self, session: v1.Session) -> v1.Session:
        """The session that hooks are given: `session`, or a wrapper around it."""
        return session

    def execute(self, requests: Requests) -> Results | None:
        """Runs one step, with what the hooks requested.

        A subclass that runs many steps returns None if it stopped before the one that was to
        serve the requests. The hooks that made them then get no `after_run`.
        """
        if requests:
            self.values, results = self._run_with(requests)
        else:
            self.values, results = self._run_plain_step(), {}
        self.runs += 1
        self.record(self.values)
        return results

    def record(self, values: list[Any]) -> None:
        """Is called with the values of each step, before any hook's `after_run`."""

    def call_hook(self, hook: Hook, method: str, *args: object) -> None:
        """Calls a hook's `begin`, `after_create_session` or `end`."""
        getattr(hook, method)(*args)

    def call_before_run(
        self, hook: Hook, context: v1.train.SessionRunContext
    ) -> v1.train.SessionRunArgs | None:
        return hook.before_run(context)

    def call_after_run(
        self, hook: Hook, context: v1.train.SessionRunContext, result: v1.train.SessionRunValues
    ) -> None:
        hook.after_run(context, result)

    def _run_with(self, requests: Requests) -> tuple[list[Any], Results]:
        wanted = {key: r.fetches for key, r in requests.items() if r.fetches is not None}
        fetches = [self.fetches, *wanted.values()]
        if any(request.feed_dict or request.options for request in requests.values()):
            self.feeds = _merge_feeds(requests.values())
            options, metadata = _merge_options(requests.values()), v1.RunMetadata()
            feeds = self.feeds and self.feeds | self._extra_feeds
            values = self.session.run(fetches, feeds, options, metadata)
        else:
            _, options, metadata = self._no_result
            values = self._fetcher.run(fetches) if wanted else [self._run_plain_step()]
        by_hook: dict[int | None, Nest] = {None: None, **dict(zip(wanted, values[1:], strict=True))}
        return values[0], {
            key: v1.train.SessionRunValues(value, options, metadata)
            for key, value in by_hook.items()
        }


def _merge_feeds(requests: Collection[v1.train.SessionRunArgs]) -> dict[tf.Tensor | str, Any]:
    feeds: dict[tf.Tensor | str, Any] = {}
    for request in requests:
        if twice := feeds.keys() & (request.feed_dict or {}).keys():
            raise RuntimeError(f"Only one hook may feed a tensor. Two hooks feed: {list(twice)}")
        feeds.update(request.feed_dict or {})
    return feeds


def _merge_options(requests: Collection[v1.train.SessionRunArgs]) -> v1.RunOptions:
    merged = v1.RunOptions()
    given = [request.options for request in requests if request.options]
    for options in given:
        merged.MergeFrom(options)
    for field in ("trace_level", "timeout_in_ms", "inter_op_thread_pool"):
        setattr(merged, field, max((getattr(options, field) for options in given), default=0))
    return merged
