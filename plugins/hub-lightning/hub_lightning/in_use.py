"""The user's ``HubLogger`` objects, known without importing Lightning."""

from typing import Any
from weakref import WeakSet

loggers: WeakSet[Any] = WeakSet()
"""A logger hears too little to do without a callback, so each new Trainer then gets one."""
