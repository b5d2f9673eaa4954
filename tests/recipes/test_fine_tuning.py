import shutil

import numpy as np
import pytest
import tensorflow as tf

from estimator import recipes
from tests.recipes.loops import (
    SGD,
    Loop,
    close,
    linear_loss,
    logged,
    on_every_strategy,
    v1,
    weights,
)

STORED = {
    "body/w": [1.0, 2.0],
    "body/w/Adam": [5.0, 5.0],
    "body/mean": [7.0, 8.0],
    "head/w": [3.0, 4.0],
    "table": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
    "beta1_power": 0.001,
    "global_step": np.int64(500),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    with tf.Graph().as_default(), v1.Session() as session:
        variables = [tf.Variable(value, name=name) for name, value in STORED.items()]
        session.run(v1.global_variables_initializer())
        v1.train.Saver(variables, save_relative_paths=True).save(session, f"{folder}/m", 500)
    return folder.rename(folder.with_name("units=[2,2]"))


def tuned(source, **options):
    def model(rows):
        scaffold = recipes.fine_tune(source, **options)
        loss = sum(linear_loss(rows, name) for name in ["body/w", "head/w", "new/w"])
        weights("body/mean", trainable=False)
        pieces = v1.train.AdamOptimizer(1.0), recipes.MovingAverage(0.5)
        return {"train_op": recipes.minimize(loss, pieces), "scaffold": scaffold}

    return model


@on_every_strategy
def test_weights_are_restored_and_the_rest_starts_afresh(source, strategy):
    with logged() as log, Loop(tuned(source, exclude="^head/"), strategy) as loop:
        names = ["body/w", "body/w/ExponentialMovingAverage", "body/mean", "head/w", "body/w/Adam"]
        close([loop[name] for name in names], [[1, 2], [1, 2], [7, 8], [0, 0], [0, 0]])
        close([loop["global_step"], loop["beta1_power"]], [0, 0.9])
    assert "Restored: body/mean, body/w." in log()
    assert "lacks them: new/w." in log()
    assert "head/w" in log().partition("Starting afresh:")[2]


def test_include_and_a_name_map(source):
    model = tuned(source / "m-500", include=["^new", "mean$"], name_map={"^new/": "head/"})
    with logged() as log, Loop(model) as loop:
        close([loop["new/w"], loop["body/mean"], loop["body/w"]], [[3, 4], [7, 8], [0, 0]])
    assert "new/w from head/w" in log()


def test_a_resumed_run_never_opens_the_source(source, tmp_path):
    model = tuned(shutil.copytree(source, tmp_path / "source"))
    with Loop(model, directory=tmp_path / "run") as loop:
        loop.run([[1, 1]])
    shutil.rmtree(tmp_path / "source")
    with Loop(model, directory=tmp_path / "run") as loop:
        close([*loop["head/w"], loop["global_step"]], [2, 3, 1])


def table_of(shape, source, copy_overlap=True, **options):
    def model(rows):
        v1.get_variable("table", shape, initializer=v1.constant_initializer(-1), **options)
        return {"scaffold": recipes.fine_tune(source, copy_overlap=copy_overlap)}

    return model


@pytest.mark.parametrize("use_resource", [True, False])
def test_the_overlap_is_copied_across_partitions(source, use_resource):
    options = {"partitioner": v1.fixed_size_partitioner(3), "use_resource": use_resource}
    with Loop(table_of([6, 1], source, **options)) as loop:
        close([loop[f"table/part_{n}"][:, 0] for n in range(3)], [[1, 3], [5, -1], [-1, -1]])


def test_the_overlap_is_copied_to_every_replica(source):
    with Loop(table_of([4, 2], source), "mirrored") as loop:
        close(loop["table"], [*STORED["table"], [-1, -1]])


def test_state_that_copies_a_weight_and_an_inner_init_fn_see_the_restored_value(source):
    seen = []

    def model(rows):
        w = weights("body/w")
        v1.train.ExponentialMovingAverage(0.5).apply([w])
        ready = v1.is_variable_initialized(v1.train.get_global_step())
        inner = v1.train.Scaffold(init_fn=lambda _, session: seen.extend(session.run([w, ready])))
        return {"scaffold": recipes.fine_tune(source, scaffold=inner)}

    with Loop(model) as loop:
        close([loop["body/w/ExponentialMovingAverage"], seen[0]], [[1, 2], [1, 2]])
    assert not seen[1]  # Other workers are still waiting.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "bdoy"}, "include: the pattern 'bdoy' matches nothing.* body/w"),
        ({"exclude": "Adam"}, "exclude: the pattern 'Adam' matches nothing"),
        ({"name_map": {"^old/": "body/"}}, "'.old/' matches nothing"),
        ({"include": "^head", "exclude": "/w"}, "after exclude.* matches nothing"),
        ({"include": []}, "nothing to restore"),
        ({"include": ["^body", "^new"]}, "has none of new/w.* head/w"),
        ({"name_map": {"^head/": "top/"}}, "has none of top/w"),
    ],
)
def test_a_pattern_that_matches_nothing_is_an_error(source, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        Loop(tuned(source, **options), directory=tmp_path).__enter__()
    assert not list(tmp_path.glob("*.index"))


@pytest.mark.parametrize(("shape", "copy_overlap"), [([4, 2], False), ([6], True)])
def test_another_shape_is_an_error(source, shape, copy_overlap):
    with pytest.raises(ValueError, match=r"table has shape .* has \(3, 2\)"):
        Loop(table_of(shape, source, copy_overlap)).__enter__()


@pytest.mark.parametrize("name", ["", "absent"])
def test_a_missing_checkpoint_is_an_error(tmp_path, name):
    with pytest.raises(ValueError, match="no checkpoint"):
        Loop(tuned(tmp_path / name)).__enter__()


def test_weights_that_a_resumed_run_would_lose_are_refused(source):
    def model(rows):
        recipes.minimize(linear_loss(rows, "body/w"), SGD(1.0))
        partial = recipes.partial_checkpoints(exclude="^body/")
        return {"scaffold": recipes.fine_tune(source, scaffold=partial)}

    with pytest.raises(ValueError, match="body/w, which partial_checkpoints leaves out"):
        Loop(model).__enter__()
