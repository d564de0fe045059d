"""Loaded by every Python in the environments that have a framework, through tox's `PYTHONPATH`.

Importing torch, transformers or MLflow makes a million objects that all stay. At its usual pace,
the garbage collector goes through them again and again, in each of the tests' many processes.
"""

import gc

gc.set_threshold(200_000)
