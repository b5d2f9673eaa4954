"""Reads the code of a hook or a listener, to rule out that it uses what it is given."""

import dis
import itertools
from collections.abc import Callable, Collection

from tensorflow.compat import v1

# These use their `run_context`, but feed nothing, and stop at no step or at one known in advance.
_FORESEEABLE = {
    getattr(kind, method)
    for kind in (
        v1.train.LoggingTensorHook,
        v1.train.ProfilerHook,
        v1.train.StepCounterHook,
        v1.train.StopAtStepHook,
        v1.train.SummarySaverHook,
    )
    for method in ("after_create_session", "before_run", "after_run", "end")
}


def ignores(method: Callable[..., object], arguments: int, but_for: Collection[str] = ()) -> bool:
    """Whether the code of a bound method has no `raise`, and never uses its first `arguments`.

    Reading one of their attributes that `but_for` names does not count as a use.
    """
    function = getattr(method, "__func__", None)
    if function in _FORESEEABLE:
        return True
    code = getattr(function, "__code__", None)
    if code is None or code.co_argcount <= arguments:
        return False
    names = {*code.co_varnames[1 : 1 + arguments], "locals", "vars", "next"}
    instructions = list(dis.get_instructions(code))
    for instruction, following in itertools.pairwise([*instructions, instructions[-1]]):
        # From Python 3.13, one instruction may load two names.
        used = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        if following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in but_for:
            used = used[:-1]
        is_load = "LOAD" in instruction.opname and instruction.opname != "LOAD_CONST"
        if instruction.opname == "RAISE_VARARGS" or (is_load and not names.isdisjoint(used)):
            return False
    return True
