"""Makes a saver hook's saves in the background, and calls its listeners on the training thread."""

import contextlib
from typing import cast

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.saving import SaverHookView
from ...checkpoints.commit import SafeSaver
from ...graphs import reachable
from ...spec import Nest
from .. import signals
from ..session_wrappers import WatchedSession
from ..state import TrainingState
from .save_in_flight import SaveInFlight

log = tf.get_logger()

# The ops that take a variable itself, and not its value, and yet leave it as it is.
_READING_OPS = frozenset(
    {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"}
    | {"VarIsInitializedOp", "IsVariableInitialized"}
)


class BackgroundSaves:
    """Starts the saves of one hook, until it finds something that needs them to block."""

    def __init__(self, hook: SaverHookView, state: TrainingState, in_flight: SaveInFlight) -> None:
        self._is_on = True
        self._hook = hook
        self._state = state
        self._in_flight = in_flight

    def check_support(self, graph: tf.Graph) -> None:
        """Turns background saves off, with a warning, if the hook or its saver rules them out."""
        if reason := why_saves_must_block(self._hook, graph):
            self._turn_off(reason)

    def applies_to(self, step: int) -> bool:
        """Whether to save a step in the background. After the last, a copy would gain nothing."""
        return self._is_on and not self._state.is_last(step)

    def start(self, session: v1.Session, step: int, *, may_stop: bool) -> None:
        """Copies the state, and leaves the rest of the save in flight.

        Args:
            session: The training session.
            step: Its global step.
            may_stop: Whether a listener can stop training after this save. That is not so for the
                save before the first step.
        """
        hook = self._hook
        watched = WatchedSession(session, lambda fetches: self._note_run(session.graph, fetches))
        for listener in hook.listeners:
            listener.before_save(watched, step)
        log.info("Saving checkpoints for %d into %s.", step, hook.save_path)
        write = cast(SafeSaver, hook.saver()).begin_save(
            session, hook.save_path, step, with_graph=hook.saves_graph, from_copy=self._is_on
        )
        runs_when_copied = self._state.runs

        def announce(session: v1.Session) -> bool:
            hook.record_checkpoint(step)
            is_ahead = self._state.runs != runs_when_copied
            with signals.unsaved_steps() if is_ahead else contextlib.nullcontext():
                answers = [listener.after_save(session, step) for listener in hook.listeners]
            return may_stop and any(answers)

        if self._is_on:
            self._in_flight.start(step, write, announce)
        else:
            write()
            self._in_flight.stop_requested |= announce(session)

    def _note_run(self, graph: tf.Graph, fetches: Nest) -> None:
        """Notices a listener that changes the weights for a save, such as to their averages.

        Its `after_save` will change them back, and no step may come in between.
        """
        leaves = tf.nest.flatten(fetches, expand_composites=True)
        elements = [graph.as_graph_element(leaf) for leaf in leaves if leaf is not None]
        for op in reachable(getattr(element, "op", element) for element in elements):
            if _may_change_a_variable(op):
                self._turn_off(f"a listener's `before_save` changes a variable, by {op.name!r}")

    def _turn_off(self, reason: str) -> None:
        if self._is_on:
            log.warning("Checkpoints are not written in the background, because %s.", reason)
        self._is_on = False


def why_saves_must_block(hook: SaverHookView, graph: tf.Graph) -> str | None:
    """The reason, if there is one, that a hook or its saver rules background saves out."""
    if method := hook.overridden_saving_method():
        return f"{method} may use the files as soon as it has saved"
    if not isinstance(saver := hook.saver(), SafeSaver):
        return f"the program's saver, a {type(saver).__name__}, is not a Saver"
    return saver.why_saves_must_block(graph)


def _may_change_a_variable(op: tf.Operation) -> bool:
    if op.type in _READING_OPS:
        return False
    takes_reference = any(argument.is_ref for argument in op.op_def.input_arg)
    return takes_reference or any(tensor.op.type == "VarHandleOp" for tensor in op.inputs)
