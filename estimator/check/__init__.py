"""`estimator check`: what a program needs in order to run, found without running it.

- `sources.py` reads the program's files and lists the outside names that they use.
- `python_2.py` recognizes what only Python 2 had.
- `lookup.py` looks those names up under one switch, in a process of its own.
- `verdict.py` chooses the switch, and gathers what will still fail.
"""
