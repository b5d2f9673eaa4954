"""Starting a new run from some of the weights of another."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from .. import storage
from .._tf import recipes as private
from .._tf.session import reopened, user_init_fn
from ..checkpoints import choice, health
from ..checkpoints.rereading import reread_on_failure
from ..paths import PathLike, as_text
from .saving import RenamingSaver, Scaffold
from .variables import Patterns, as_patterns, by_name, copies, format_names, matching_names, name_of

v1 = tf.compat.v1
Session: TypeAlias = tf.compat.v1.Session

log = tf.get_logger()


def fine_tune(
    checkpoint: PathLike,
    *,
    include: Patterns | None = None,
    exclude: Patterns = (),
    name_map: Mapping[str, str] | None = None,
    copy_overlap: bool = False,
    scaffold: Scaffold | None = None,
) -> Scaffold:
    """A scaffold that starts a new run from the weights in `checkpoint`.

        EstimatorSpec(..., scaffold=fine_tune("pretrained", exclude="^logits/"))

    A resumed run never opens `checkpoint`. Optimizer state, the global step and other
    non-trainable scalars start afresh. The log says what was and was not restored.

    Args:
        checkpoint: A checkpoint, or a folder, which stands for its latest.
        include: Patterns of the model's names to restore; by default all.
        exclude: Patterns of the model's names not to restore.
        name_map: From a pattern in the model's names to what stands in its place in the
            checkpoint's, as for `re.sub`. The first that matches is used.
        copy_overlap: Where shapes differ, whether to copy the leading part that both have, and
            leave the rest as initialized. Otherwise that is an error.
        scaffold: A scaffold to add to. Its `init_fn` runs afterwards.

    Returns:
        A scaffold for the training `EstimatorSpec`.

    Raises:
        ValueError: If `include` is empty, or a pattern is not a regular expression. Once training
            starts, also if there is no checkpoint, a pattern matches nothing or shapes differ.
    """
    path, base = as_text(checkpoint, "checkpoint"), scaffold or Scaffold()
    included, excluded = as_patterns("" if include is None else include), as_patterns(exclude)
    if not included:
        raise ValueError("fine_tune: include is empty, so there is nothing to restore. Pass None.")
    renames = dict(name_map or {})
    required = [*included, *as_patterns(list(renames))]
    step = v1.train.get_or_create_global_step()

    def load_weights(
        session: Session, model: Mapping[str, list[tf.Variable]], saver: tf.compat.v1.train.Saver
    ) -> None:
        wanted = matching_names(included, model, "fine_tune's include")
        wanted -= matching_names(excluded, model, "fine_tune's exclude")
        matching_names(required, wanted, "fine_tune, after exclude")
        _check_saved(sorted(wanted), saver)
        prefix = _locate(path)
        sources = _find_in_checkpoint(
            prefix, {name: _renamed(name, renames) for name in wanted}, required
        )
        reread_on_failure(lambda: _restore(session, prefix, sources, model, copy_overlap), prefix)
        if fresh := sorted(by_name(v1.global_variables()).keys() - wanted):
            log.info("Starting afresh: %s.", ", ".join(fresh))

    def init_fn(final: Scaffold, session: Session) -> None:
        def initialize(variables: Iterable[tf.Variable]) -> None:
            if base.init_op is None:
                session.run([variable.initializer for variable in variables], final.init_feed_dict)

        with reopened(session.graph):
            if base.init_op is None:
                resources = [r.create for r in v1.get_collection(v1.GraphKeys.RESOURCES)]
                session.run([resources, v1.get_collection("saved_model_initializers")])
            model = _model_variables()
            initialize(part for parts in model.values() for part in parts)
            load_weights(session, model, final.saver)
            # The other variables are initialized now, so that one which starts as a copy of a
            # weight gets the restored value. Other workers start training as soon as every
            # variable is initialized, so the global step comes last.
            state = by_name(v1.global_variables())
            rest = [name for name in state if name not in model and name != name_of(step)]
            initialize(part for name in rest for part in state[name])
            if inner := user_init_fn(base):
                inner(final, session)
            initialize([step])

    init_op = tf.no_op() if base.init_op is None else base.init_op
    return Scaffold(init_op=init_op, init_fn=init_fn, copy_from_scaffold=base)


def _model_variables() -> dict[str, list[tf.Variable]]:
    """The trainable variables, and the others that are neither scalars nor an optimizer's."""
    trainable, everything = by_name(v1.trainable_variables()), by_name(v1.global_variables())

    def is_slot(name: str) -> bool:
        words = name.split("/")
        if words[-1] in ("moving_mean", "moving_variance", "quantization_range"):
            return False
        # Keras 3 keeps `adam/w_momentum` beside `adam/iteration`, and Keras 2 has `Adam/m/w`.
        if len(words) > 1 and "/".join([*words[:-1], "iteration"]) in everything:
            return True
        if "iteration" in everything and "/".join(words[2:]) in trainable:
            return True
        # Older optimizers have `w/Adam` and `training/Adam/w/m`.
        spans = (words[start:end] for end in range(len(words)) for start in range(end))
        return any("/".join(span) in trainable for span in spans)

    return {
        name: parts
        for name, parts in everything.items()
        if name in trainable or not (parts[0].shape.rank == 0 or is_slot(name))
    }


def _check_saved(names: list[str], saver: tf.compat.v1.train.Saver) -> None:
    """Raises an error if `partial_checkpoints` would not save one of these restored variables."""
    if isinstance(saver, RenamingSaver) and (lost := [n for n in names if not saver.rename(n)]):
        raise ValueError(
            f"fine_tune restores {format_names(lost)}, which partial_checkpoints leaves out, so a "
            "resumed run would lose them. Save them, or load them with "
            "tf.compat.v1.train.init_from_checkpoint, which replaces their initializers."
        )


def _locate(path: str) -> str:
    """Returns the prefix of the checkpoint at `path`, or of the latest one in that folder."""
    named = None if storage.is_folder(path) else path
    if found := choice.use(os.path.dirname(path) if named else path, str, named):
        return found
    raise ValueError(f"fine_tune: there is no checkpoint in the folder {path!r}. Check the path.")


def _renamed(name: str, renames: Mapping[str, str]) -> str:
    for pattern, replacement in renames.items():
        if re.search(pattern, name):
            return re.sub(pattern, replacement, name, count=1)
    return name


def _find_in_checkpoint(
    prefix: str, sources: Mapping[str, str], required: list[str]
) -> dict[str, str]:
    """Keeps the entries of `sources` that the checkpoint has. Each `required` must match one."""
    stored = health.open_reader(prefix).get_variable_to_shape_map()
    found = {name: source for name, source in sorted(sources.items()) if source in stored}
    for pattern in required:
        if not any(re.search(pattern, name) for name in found):
            sought = sorted(source for name, source in sources.items() if re.search(pattern, name))
            raise ValueError(
                f"fine_tune: {prefix} has none of {format_names(sought)}. Give a name_map that "
                f"leads to its names, which are: {format_names(sorted(stored))}."
            )
    if absent := sorted(sources.keys() - found.keys()):
        log.warning("Not restored, since %s lacks them: %s.", prefix, ", ".join(absent))
    return found


def _restore(
    session: Session,
    prefix: str,
    sources: Mapping[str, str],
    model: Mapping[str, list[tf.Variable]],
    copy_overlap: bool,
) -> None:
    reader, notes = health.open_reader(prefix), []
    loaders = {name: [_VariableLoader(part) for part in model[name]] for name in sources}
    for name, source in sources.items():
        value, shape = np.asarray(reader.get_tensor(source)), loaders[name][0].whole_shape
        if value.shape != shape and not (copy_overlap and value.ndim == len(shape)):
            raise ValueError(
                f"fine_tune: {name} has shape {shape}, but {source} in {prefix} has {value.shape}. "
                "Exclude it or, if the ranks agree, pass copy_overlap=True."
            )
        for loader in loaders[name]:
            loader.load(session, value)
        notes.append(name if source == name else f"{name} from {source}")
        if value.shape != shape:
            notes[-1] += f" (the overlap with {value.shape})"
    log.info("Fine-tuning from %s. Restored: %s.", prefix, ", ".join(notes))


class _VariableLoader:
    """Fills every copy of a variable, or of one partition, from an array for the whole."""

    def __init__(self, variable: tf.Variable) -> None:
        part = private.slice_of(variable)
        self.whole_shape = tuple(part.full_shape if part else variable.shape)
        self._offset = part.var_offset if part else [0] * len(self.whole_shape)
        self._current = copies(variable)[0]
        self._value = v1.placeholder(variable.dtype.base_dtype, variable.shape)
        # This uses the raw op, because `assign` on one copy may wait for the other replicas.
        self._assign = [
            tf.raw_ops.AssignVariableOp(resource=copy.handle, value=self._value)
            if copy.op.type == "VarHandleOp"
            else copy.assign(self._value).op
            for copy in copies(variable)
        ]

    def load(self, session: Session, whole: np.ndarray) -> None:
        shape = tuple(self._value.shape)
        window = tuple(slice(at, at + size) for at, size in zip(self._offset, shape, strict=True))
        value = np.asarray(whole[window])
        if value.shape != shape:
            overlap, value = value, np.array(session.run(self._current))
            value[tuple(slice(size) for size in overlap.shape)] = overlap
        session.run(self._assign, {self._value: value})
