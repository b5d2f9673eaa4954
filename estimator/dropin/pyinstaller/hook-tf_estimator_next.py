"""Tells PyInstaller what this package needs in a bundle."""

from tf_estimator_next.dropin import pyinstaller

datas = pyinstaller.bundled_files()
hiddenimports = pyinstaller.needed_modules()
