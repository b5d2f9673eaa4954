"""Runs at the start of a frozen program, in place of `tf_estimator_next.pth`."""

import importlib

# To PyInstaller this is a lone module. It would not bundle it for an import of a submodule.
import tf_estimator_next

importlib.import_module(".dropin", tf_estimator_next.__name__).start_up()
