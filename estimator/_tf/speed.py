"""Private names behind prepared calls, fused steps and reused graphs."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1
from tensorflow.core.framework import function_pb2
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.ops import while_v2

from .keras import order_new_branches


def while_loop(*arguments: Any, **options: Any) -> Any:
    """`tf.while_loop`, even under v1 control flow, with no automatic control dependencies.

    Those would run the stateful ops of the body one after another, so that one replica's
    collective op would wait for ever for that of the next replica.
    """
    graph = v1.get_default_graph()
    previous = order_new_branches(graph, False)
    try:
        return while_v2.while_loop(*arguments, **options)
    finally:
        order_new_branches(graph, previous)


def prepare_call(
    session: v1.Session,
    fetches: Sequence[str],
    ops: Sequence[str] = (),
    feeds: Sequence[str] = (),
    *,
    inline: bool = False,
    steps: int = 1,
) -> Callable[..., list[Any]]:
    """Returns a function of the `feeds` arrays that runs `ops` and lists the fetched values.

    `Session.run` and the public `make_callable` redo their bookkeeping on every call.
    `_do_call` adds the failing op's Python traceback to an error. With `inline`, the calling
    thread runs the ops, and not the session's pool. Each of `steps` gets the session's timeout.
    """
    options = config_pb2.CallableOptions(feed=feeds, fetch=fetches, target=ops)
    options.run_options.inter_op_thread_pool = -inline
    options.run_options.timeout_in_ms = steps * session._config.operation_timeout_in_ms
    prepared = session._do_call(session._make_callable_from_options, options)
    return functools.partial(session._do_call, prepared)


def hidden_from_sessions(graph: tf.Graph) -> contextlib.AbstractContextManager[None]:
    """Keeps other threads, such as queue runners, from giving the session ops that are half made.

    A session takes in the new ops whenever it runs, and does not see later changes to them.
    """
    return graph._mutation_lock()


def config_of(session: v1.Session) -> v1.ConfigProto:
    """The configuration that a session was created with."""
    return session._config


def functions_of(graph: tf.Graph) -> dict[str, function_pb2.FunctionDef]:
    """The `FunctionDef`s by name. The public `as_graph_def` also copies every constant."""
    return {
        tf.compat.as_str(name): function.cached_definition
        for name, function in graph._functions.items()
    }


def protect_from_grappler(op: tf.Operation) -> None:
    """Has Grappler keep an op as it is. A session still runs it only if a fetch depends on it."""
    if "_grappler_do_not_remove" not in op.node_def.attr:
        op._set_attr("_grappler_do_not_remove", v1.AttrValue(b=True))


def replace_input(op: tf.Operation, index: int, tensor: tf.Tensor) -> None:
    """Rewires an op that no session has seen yet."""
    op._update_input(index, tensor)


def last_step_of(hook: v1.train.StopAtStepHook) -> int | None:
    """The step at which the hook stops. With `num_steps`, it is None until there is a session."""
    return hook._last_step


def next_trigger(timer: v1.train.SecondOrStepTimer) -> int | None:
    """The step at which a timer fires next, if it goes by steps."""
    every = getattr(timer, "_every_steps", None)
    if every is None:
        return None
    last = timer.last_triggered_step()
    return 0 if last is None else last + every
