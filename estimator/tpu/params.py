"""What a `TPUEstimator` adds to `params`."""

from typing import Any

RESERVED_KEYS = ("batch_size", "context")


class TPUContext:
    """`params["context"]`: the layout of a run that has one host and one replica."""

    num_hosts = 1
    num_replicas = 1
    num_of_replicas_per_host = 1
    current_host = 0
    device_assignment = None

    def current_input_fn_deployment(self) -> tuple[str, int, int, int]:
        """Returns `(device, index of this call, number of calls, replicas that it feeds)`."""
        return "/device:CPU:0", 0, 1, 1

    def device_for_replica(self, replica_id: int) -> tuple[str, int]:
        """Returns the host of a replica, and the replica's index on that host."""
        if replica_id != 0:
            raise ValueError(f"There is only replica 0. Received: {replica_id!r}")
        return "/device:CPU:0", 0

    def tpu_host_placement_function(self, host_id: int) -> str:
        """Returns the CPU device of a host."""
        return self.device_for_replica(host_id)[0]


class _ParamsWithContext(dict):
    """A dict in which `params["context"]` works, although it does not have that key.

    The key must be absent, because programs take `"context" in params` to mean that they run on a
    TPU. They also write `params` out as JSON, or pass it on as keyword arguments.
    """

    def __missing__(self, key: str) -> TPUContext:
        if key != "context":
            raise KeyError(key)
        return TPUContext()


def with_items(params: Any, **items: object) -> Any:
    """Adds the `items` that are not None to `params`, the caller's copy of a dict or `HParams`."""
    if type(params) is dict:
        params = _ParamsWithContext(params)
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
