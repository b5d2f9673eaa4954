"""The profile of one call of `train`: when it begins, and when it is reported."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

import tensorflow as tf
import tqdm

from ... import storage
from ...config import RunConfig
from .. import profiling
from .advice import advise
from .findings import Findings, Saves
from .model_facts import ModelFacts
from .report import format_report
from .sampler import Sampler
from .timeline import PROFILING, Activity, Kind, Phase, Timeline, Work
from .trace_file import format_trace

# A run that goes on is reported after a minute, after ten minutes, and then every hour.
_FIRST_REPORT_SECS, _LONGEST_SILENCE_SECS = 60, 3600

_this_thread = threading.local()


class Profile:
    """The measurements of one call of `train`.

    Attributes:
        timeline: Where all the time went.
        sampler, model: They are None until the loop has a session.
        saves: What is known about the saves.
    """

    def __init__(self, config: RunConfig) -> None:
        self.timeline = Timeline(Activity(Phase.START_UP, Work(Kind.GRAPH)))
        self.sampler: Sampler | None = None
        self.model: ModelFacts | None = None
        self.saves = Saves()
        self._config = config
        self._next_report = self.timeline.began + _FIRST_REPORT_SECS
        task = [f"{config.task_type}-{config.task_id}"] if config.cluster_spec else []
        self._folder = os.path.join(config.model_dir, "profile", *task)
        profiling.calls_by_model_dir[config.model_dir] += 1

    def start_sampling(self, results: list[tf.Tensor]) -> Sampler:
        """Returns the sampler, for the step that fetching `results` takes."""
        if self.sampler is None:
            self.model = ModelFacts(results)
            self.sampler = Sampler(self.timeline, self.model)
        return self.sampler

    def report_if_due(self) -> None:
        now = time.perf_counter()
        if now >= self._next_report:
            self._next_report = now + min(9 * (now - self.timeline.began), _LONGEST_SILENCE_SECS)
            self.report("still running")

    def report(self, outcome: str) -> None:
        """Prints the report, and writes it and the trace. `outcome` says how the call stands."""
        with self._without_failing():
            if self.sampler:
                self.sampler.finish()
            trace: str | None = os.path.join(self._folder, "trace.json")
            samples = self.sampler.latest if self.sampler else ()
            if not self._write("trace.json", format_trace(self.timeline, samples)):
                trace = None
            text = self._text(outcome, trace)
            # Not the log, which hides what is below a warning. This also clears any progress bar.
            tqdm.tqdm.write(f"\n{text}", file=sys.stderr)
            sys.stderr.flush()
            self._write("report.txt", text)

    def keep_report(self) -> None:
        """Writes the report without printing it, before a stretch that a signal ends at once."""
        with self._without_failing():
            self._write("report.txt", self._text("still running", trace=None))

    def _text(self, outcome: str, trace: str | None) -> str:
        findings = Findings(self.timeline, self.sampler, self.model, self._config, self.saves)
        return format_report(findings, advise(findings), outcome, trace)

    def _write(self, name: str, text: str) -> bool:
        path = os.path.join(self._folder, name)
        try:
            tf.io.gfile.makedirs(self._folder)
            storage.write_atomically(path, text.encode(), durable=False)
        except (OSError, tf.errors.OpError) as error:
            tf.get_logger().warning("Could not write %s: %s", path, error)
            return False
        return True

    @contextlib.contextmanager
    def _without_failing(self) -> Iterator[None]:
        """A fault in the report must neither end training, nor hide the error that ended it."""
        self.timeline.push(PROFILING)
        try:
            yield
        except Exception:
            tf.get_logger().exception("The profile could not be reported.")
        finally:
            self.timeline.pop()


@contextlib.contextmanager
def profiled(config: RunConfig) -> Iterator[Profile | None]:
    """Spans a call of `train`, and reports on it however it ends. Gives None if profiling is off.

    The loop enters this too, for a subclass of Estimator that runs it without `train`. It then gets
    the profile that `train` has begun, if there is one.
    """
    outer: Profile | None = getattr(_this_thread, "profile", None)
    is_switched_on = os.environ.get(profiling.SWITCH, "").lower() in ("1", "true", "yes", "on")
    if not (config.profile or is_switched_on):
        yield None
    elif outer and outer.timeline.current.work.kind is Kind.GRAPH:
        yield outer
    else:
        profile = _this_thread.profile = Profile(config)
        outcome = "finished"
        try:
            yield profile
        except BaseException as error:
            failed = isinstance(error, Exception)
            outcome = f"failed with {type(error).__name__}" if failed else "interrupted"
            raise
        finally:
            _this_thread.profile = outer
            profile.report(outcome)


@contextlib.contextmanager
def timed(work: Work) -> Iterator[None]:
    """Counts the time within this as `work`, if this thread is inside a profiled `train`."""
    profile: Profile | None = getattr(_this_thread, "profile", None)
    if not profile:
        yield
        return
    timeline = profile.timeline
    if work.kind in (Kind.EVALUATION, Kind.EXPORTS):
        if profile.sampler:
            profile.sampler.interrupt()
        if timeline.current.work.kind is Kind.SAVES:
            profile.keep_report()
    timeline.push(Activity(timeline.phase, work))
    try:
        yield
    finally:
        timeline.pop()
