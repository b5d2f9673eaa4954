"""Loads the `estimator` package beside this file under a name that no program has taken.

Many programs have an `estimator.py` of their own, so the start-up hook, the command line and
pickles all know the package as `tf_estimator_next`. `import estimator` gives the same modules.
"""

import importlib.machinery  # On Python 3.14, `from` this module would import `warnings` too.
import os
import sys

# `importlib.util` would do this in two calls, but importing it slows every start of Python.
_folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), "estimator")
_loader = importlib.machinery.SourceFileLoader(__name__, os.path.join(_folder, "__init__.py"))
_spec = importlib.machinery.ModuleSpec(__name__, _loader, origin=_loader.path)
_spec.submodule_search_locations = [_folder]
_spec.has_location = True
_package = sys.modules[__name__] = type(sys)(__name__)
vars(_package).update(
    __spec__=_spec,
    __loader__=_loader,
    __file__=_loader.path,
    __path__=_spec.submodule_search_locations,
    __package__=__name__,
)
_loader.exec_module(_package)
