"""What a program's own copy of `TPUEstimator` needs from the original, to run on a CPU or GPU."""

import contextlib
import dataclasses
from collections.abc import Iterator
from types import TracebackType

from ...spec import ModeKeys
from ...tpu.config import NO_TPUS, RunConfig

ExcInfo = tuple[type[BaseException], BaseException, TracebackType]


@dataclasses.dataclass
class CpuContext:
    """Tells a `TPUEstimator` the batch size of a mode, and that it runs without a TPU."""

    config: RunConfig
    batch_sizes: dict[str, int | None]
    tpu_modes: tuple[str, ...]
    mode: str = ModeKeys.TRAIN

    @contextlib.contextmanager
    def with_mode(self, mode: str) -> Iterator["CpuContext"]:
        yield dataclasses.replace(self, mode=mode)

    def is_running_on_cpu(self, is_export_mode: bool = False) -> bool:
        """Returns True, or raises `NotImplementedError` if this mode was set to run on a TPU."""
        if self.mode in self.tpu_modes and not is_export_mode:
            raise NotImplementedError(NO_TPUS)
        return True

    @property
    def global_batch_size(self) -> int | None:
        return self.batch_sizes[self.mode]

    # With no TPU cores to share a batch, both functions get all of it.
    batch_size_for_input_fn = batch_size_for_model_fn = global_batch_size


def _get_tpu_context(
    config: RunConfig,
    train_batch_size: int | None,
    eval_batch_size: int | None,
    predict_batch_size: int | None,
    use_tpu: bool,
    eval_on_tpu: bool,
) -> CpuContext:
    batch_sizes = {
        ModeKeys.TRAIN: train_batch_size,
        ModeKeys.EVAL: eval_batch_size,
        ModeKeys.PREDICT: predict_batch_size,
    }
    tpu_modes = [mode for mode in batch_sizes if use_tpu and (eval_on_tpu or mode != ModeKeys.EVAL)]
    return CpuContext(config, batch_sizes, tuple(tpu_modes))


class ErrorRendezvous:
    """Holds the error that ended a call, until the caller's `finally` block raises it.

    On a TPU it also gathered the errors of the threads that feed the device. Here the main loop is
    the only source, so there is nothing to wait for.
    """

    def __init__(self, num_sources: int) -> None:
        self._errors: list[BaseException] = []

    def record_error(self, source: str, exc_info: ExcInfo) -> None:
        self._errors.append(exc_info[1])

    def record_done(self, source: str) -> None:
        """Does nothing, since `raise_errors` waits for no source."""

    def raise_errors(self) -> None:
        if self._errors:
            raise self._errors[0]
