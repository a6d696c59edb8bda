"""What the end-to-end tests share. The fixtures that hand these out are in conftest.py."""

from .cluster import Cluster, Job
from .programs import (PACKRUN, ROOT, Process, Result, base_environment, descendants, is_running, require,
                       wait_for)
from .study import Study

__all__ = [
    "PACKRUN", "ROOT", "Cluster", "Job", "Process", "Result", "Study",
    "base_environment", "descendants", "is_running", "require", "wait_for",
]
