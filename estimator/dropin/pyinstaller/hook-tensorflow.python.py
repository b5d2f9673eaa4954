"""Bundles this package with any program that contains TensorFlow.

A module can have one hook, and PyInstaller's own collection has taken `tensorflow`.
"""

from tf_estimator_next.dropin import pyinstaller

datas = pyinstaller.bundled_files()
hiddenimports = ["tf_estimator_next", *pyinstaller.needed_modules()]
