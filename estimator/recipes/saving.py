"""Savers and scaffolds that rename variables in checkpoints, or leave some out."""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from .._tf import recipes as private
from ..checkpoints.restore import restore
from ..paths import as_text
from .checks import check_graph_mode
from .variables import Patterns, by_name, matching_names, name_of

Scaffold: TypeAlias = tf.compat.v1.train.Scaffold


class RenamingSaver(tf.compat.v1.train.Saver):
    """Stores each variable as `rename(name)`. If that is None, a restore initializes it instead."""

    saver_def: tf.compat.v1.train.SaverDef

    def __init__(self, rename: Callable[[str], str | None], **options: Any) -> None:
        self.rename = rename
        self._options = {"sharded": True, "save_relative_paths": True, **options}
        super().__init__(defer_build=True, **self._options)

    def build(self) -> None:
        """Creates the ops. A scaffold calls this once hooks have added their variables."""
        if not self.saver_def:
            self.saver_def = self._build_ops()
        super().build()

    def _build_ops(self) -> tf.compat.v1.train.SaverDef:
        objects = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SAVEABLE_OBJECTS)
        entries, left_out = {saveable.name: saveable for saveable in objects}, []
        for name, parts in by_name(tf.compat.v1.global_variables()).items():
            if stored := self.rename(name):
                entries[stored] = private.saved_as(stored, parts)
            else:
                left_out += parts
        self._plain = tf.compat.v1.train.Saver(entries, **self._options)
        self._initialize = tf.compat.v1.variables_initializer(left_out)

        # The loader of a SavedModel runs only the restore op, so that op must also initialize the
        # variables that are left out.
        ops = copy.deepcopy(self._plain.saver_def)
        read = tf.compat.v1.get_default_graph().as_graph_element(ops.restore_op_name)
        ops.restore_op_name = tf.group(read, self._initialize).name
        return ops

    def restore(self, sess: tf.compat.v1.Session, save_path: str) -> None:
        restore(sess, self._plain, as_text(save_path, "save_path"))
        sess.run(self._initialize)


def with_saver(caller: str, scaffold: Scaffold | None, saver: RenamingSaver) -> Scaffold:
    """Returns a copy of `scaffold` with `saver`. It must not have a saver yet."""
    if scaffold is not None and scaffold.saver is not None:
        raise ValueError(
            f"{caller} makes a saver, but the scaffold given has one. Use only one; the exception "
            "is average.scaffold(partial_checkpoints(...)), in that order."
        )
    return Scaffold(saver=saver, copy_from_scaffold=scaffold)


def partial_checkpoints(
    *,
    exclude: Patterns = (),
    trainable_only: bool = False,
    scaffold: Scaffold | None = None,
    **saver_options: Any,
) -> Scaffold:
    """A scaffold that leaves variables out of checkpoints, and initializes them on a restore.

        EstimatorSpec(..., scaffold=partial_checkpoints(exclude="/Adam"))

    Call it once the graph is built, in each mode that has such variables.

    Args:
        exclude: Patterns of the names to leave out. The global step is always saved.
        trainable_only: Whether to leave out all that is not trainable, batch statistics too.
        scaffold: A scaffold to add to.
        **saver_options: For `tf.compat.v1.train.Saver`, such as `max_to_keep`.

    Returns:
        A scaffold for the `EstimatorSpec`. Its saver replaces the Estimator's.

    Raises:
        ValueError: If a pattern matches nothing, or `scaffold` has a saver already.
        RuntimeError: If called eagerly.
    """
    check_graph_mode("recipes.partial_checkpoints")
    step = tf.compat.v1.train.get_or_create_global_step()
    names = by_name(tf.compat.v1.global_variables()).keys()
    omitted = matching_names(exclude, names, "partial_checkpoints")
    if trainable_only:
        omitted |= names - by_name(tf.compat.v1.trainable_variables()).keys()
    omitted.discard(name_of(step))
    saver = RenamingSaver(lambda name: None if name in omitted else name, **saver_options)
    return with_saver("partial_checkpoints", scaffold, saver)
