"""What `hub_prepare` leaves for a script that asks MLflow for its run."""

import os
import threading
from dataclasses import dataclass, field
from typing import Any

import hub
from hub_mlflow.settings import Settings


@dataclass
class Training:
    """A hub run that reports to MLflow, and the thread that opened it."""

    run: hub.RunInfo
    settings: Settings
    thread: int = field(default_factory=threading.get_ident)
    pid: int = field(default_factory=os.getpid)
    native: Any = None
    """Its ``mlflow.ActiveRun``, once the script has asked."""

    def is_here(self) -> bool:
        return (self.thread, self.pid) == (threading.get_ident(), os.getpid())
