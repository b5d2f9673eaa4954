import numpy as np
import pytest
import tensorflow as tf

from estimator import recipes
from tests.recipes.loops import SGD, Loop, close, linear, lookup_loss, on_every_strategy, v1


@on_every_strategy
def test_lazy_adam_touches_only_the_rows_in_the_batch(strategy):
    def model(rows):
        return recipes.minimize(lookup_loss(rows), recipes.LazyAdamOptimizer(0.1, 0.5, 0.75))

    table, mean, square = np.zeros((3, 4))
    with Loop(model, strategy) as loop:
        for step, rows in enumerate([[[0, 2], [1, 6]], [[1, -2], [1, -6]], [[0, 4], [2, 1]]], 1):
            loop.run(rows)
            for row in {row for row, _ in rows}:
                gradient = sum(factor for other, factor in rows if other == row) / 2
                mean[row] = 0.5 * mean[row] + 0.5 * gradient
                square[row] = 0.75 * square[row] + 0.25 * gradient**2
                rate = 0.1 * np.sqrt(1 - 0.75**step) / (1 - 0.5**step)
                table[row] -= rate * mean[row] / np.sqrt(square[row])
            for name, expected in ("table", table), ("table/Adam", mean), ("table/Adam_1", square):
                close(loop[name][:, 0], expected)


@pytest.mark.parametrize(
    ("schedule", "steps", "rates"),
    [
        (lambda: 3, 3, [1, 2, 3, 3]),
        (lambda: 0.5, 0, [0.5] * 4),
        (
            lambda: v1.train.exponential_decay(8.0, v1.train.get_global_step(), 1, 0.5),
            2,
            [4, 4, 2, 1],
        ),
        (lambda: lambda step: tf.cast(step + 1, tf.float64), 2, [0.5, 2, 3, 4]),
    ],
)
def test_warm_up_goes_by_updates(schedule, steps, rates):
    def model(rows):
        return linear(recipes.accumulate(2), SGD(recipes.warm_up(schedule(), steps)))(rows)

    with Loop(model) as loop:
        for total in np.cumsum(rates):
            loop.run([[1, 0]])
            loop.run([[1, 0]])
            close(loop["w"], [-total, 0])
