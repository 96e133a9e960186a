"""Injects faults into a real command from within, at a chosen file operation.

Every Python process of the command imports this module at start-up. The environment variable
FAULTS is a JSON list of objects with these fields:

- ``event``: a pattern for "open PATH", "write PATH", "rename PATH" or "start worker".
- ``action``: one of the names in `run_action`, or the arguments of a command to run.
- ``skip`` (optional): the number of matching events that each process ignores first.
- ``caller`` (optional): the name of a function that must be on the call stack.
- ``repeat`` (optional): if true, the fault is triggered at every match, and not only once.

A triggered fault creates an entry in TRIGGERED_FAULTS_DIRECTORY, named by its index in the list.
"""

import json
import os
import re
import signal
import subprocess
import sys
import traceback
from pathlib import Path

FAULTS = json.loads(os.environ.get("FAULTS", "[]"))


def run_action(action):
    driver_pid = os.getpgid(0)  # the tests start the driver as the leader of its own process group
    if action == "kill process":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "kill driver":
        os.kill(driver_pid, signal.SIGKILL)
    elif action == "terminate driver":
        os.kill(driver_pid, signal.SIGTERM)
    elif action == "ctrl-c":
        os.killpg(driver_pid, signal.SIGINT)
    else:
        subprocess.run(action, env=os.environ | {"FAULTS": "[]"}, check=True)


def is_on_call_stack(function_name):
    return any(frame.f_code.co_name == function_name for frame, _ in traceback.walk_stack(None))


def trigger_faults(event):
    """Run the action of each fault that matches `event` and is due."""
    for index, fault in enumerate(FAULTS):
        if not re.search(fault["event"], event):
            continue
        if "caller" in fault and not is_on_call_stack(fault["caller"]):
            continue
        fault["skip"] = fault.get("skip", 0) - 1
        if fault["skip"] >= 0:
            continue
        marker_path = Path(os.environ["TRIGGERED_FAULTS_DIRECTORY"], str(index))
        try:
            marker_path.mkdir(exist_ok=fault.get("repeat", False))  # atomic across processes
        except FileExistsError:
            continue
        run_action(fault["action"])


def handle_audit_event(name, arguments):
    if name == "open":
        path, _, flags = arguments
        operation = "write" if flags & (os.O_WRONLY | os.O_RDWR) else "open"
        trigger_faults(f"{operation} {path}")
    elif name == "os.rename":
        destination = arguments[1]
        trigger_faults(f"rename {destination}")


if FAULTS:
    sys.addaudithook(handle_audit_event)
    if "--multiprocessing-fork" in sys.orig_argv:
        trigger_faults("start worker")
