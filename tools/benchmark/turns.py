"""How a peer takes its turns: one for each line of its input, printing what the turn took."""

import os
import resource
import sys
import time

import tensorflow as tf


class Turns:
    """Waits to be given a turn, and reports the seconds for each of its `units` of work."""

    def __init__(self, units):
        self.units = units
        self.began = None

    def begin(self):
        if not sys.stdin.readline():
            os._exit(0)
        self.began = time.perf_counter()

    def end(self, at=None):
        if self.began is not None:
            seconds = ((at or time.perf_counter()) - self.began) / self.units
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
            print("turn", seconds, megabytes, flush=True)

    def take(self, work):
        while True:
            self.begin()
            work()
            self.end()


class TurnOfSteps(tf.estimator.SessionRunHook):
    """Makes a turn of each `steps` steps, for a model whose saves would outlast a turn."""

    def __init__(self, steps):
        self._turns, self._runs = Turns(steps), 0

    def after_run(self, run_context, run_values):
        if self._runs % self._turns.units == 0:
            self._turns.end()
            self._turns.begin()
        self._runs += 1
