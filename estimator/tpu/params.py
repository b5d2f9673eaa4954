"""What a `TPUEstimator` adds to `params`."""

from typing import Any

RESERVED = ("batch_size", "context")


class TPUContext:
    """`params["context"]`: the layout of a run that has one host and one replica."""

    num_hosts = 1
    num_replicas = 1
    num_of_replicas_per_host = 1
    current_host = 0
    device_assignment = None

    def current_input_fn_deployment(self) -> tuple[str, int, int, int]:
        """The `input_fn`'s device, this call's index, the number of calls, and replicas fed."""
        return "/device:CPU:0", 0, 1, 1

    def device_for_replica(self, replica_id: int) -> tuple[str, int]:
        """A replica's host, and its position there."""
        if replica_id != 0:
            raise ValueError(f"There is only replica 0. Received: {replica_id!r}")
        return "/device:CPU:0", 0

    def tpu_host_placement_function(self, host_id: int) -> str:
        return self.device_for_replica(host_id)[0]


class _Params(dict):
    """Answers `params["context"]` without holding it.

    Programs take `"context" in params` to mean that they run on a TPU, and they write `params`
    out as JSON or pass it on as keywords.
    """

    def __missing__(self, key: str) -> TPUContext:
        if key != "context":
            raise KeyError(key)
        return TPUContext()


def extended(params: Any, **items: Any) -> Any:
    """Adds those `items` that are not None to a copy of `params`: a mapping, or an `HParams`."""
    if type(params) is dict:
        params = _Params(params)
    for key, value in items.items():
        if value is None:
            continue
        if not hasattr(params, "set_hparam"):
            params[key] = value
        elif key in params:
            params.set_hparam(key, value)
        else:
            params.add_hparam(key, value)
    return params
