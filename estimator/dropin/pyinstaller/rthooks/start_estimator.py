"""Runs at the start of a frozen program, in place of `tf_estimator_next.pth`."""

import tf_estimator_next.dropin

tf_estimator_next.dropin.start_up()
