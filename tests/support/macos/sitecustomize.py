"""With this folder on PYTHONPATH, Ralph and its keepers meet what they would on macOS.

Orphans are not adopted, only Python's environment can be read, and psutil shifts start times by CLOCK_STEP seconds,
as it does in a process that has lived through a step of the clock.
"""

import os
import sys
import sysconfig

import psutil

_environ, _create_time = psutil.Process.environ, psutil.Process.create_time
psutil.Process.environ = lambda process: _environ(process) if "python" in process.name().lower() else {}
psutil.Process.create_time = lambda process: _create_time(process) + float(os.environ.get("CLOCK_STEP", 0))
sysconfig.get_config_vars()  # They are found by the name of the real platform.
sys.platform = "darwin"
