"""A child and its descendants on Windows: a console group to ask, and a job to kill and count."""

import _winapi
import contextlib
import ctypes
import signal
import struct
import subprocess
import sys
from typing import Any

from wakeloop.system import windows_stopwatch as jobs

assert sys.platform == "win32"

ACTIVE_PROCESSES = struct.Struct("40xI4x")  # In what JOB_ACCOUNTING names.


class ProcessGroup:
    @staticmethod
    def add_options(options: dict[str, Any]) -> dict[str, Any]:
        """The child is suspended until it is in the job, or what it started first would escape."""
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | jobs.CREATE_SUSPENDED
        return options | {"creationflags": options.get("creationflags", 0) | flags}

    def __init__(self, leader: int) -> None:
        self.leader = leader
        with contextlib.ExitStack() as handles:
            process = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, leader)
            handles.callback(_winapi.CloseHandle, process)
            self.job = jobs.checked(jobs.kernel.CreateJobObjectW(None, None))
            handles.callback(_winapi.CloseHandle, self.job)
            jobs.checked(jobs.kernel.AssignProcessToJobObject(self.job, process))
            # `Popen` has closed the handle of the child's thread, which ResumeThread would need.
            jobs.checked(ctypes.WinDLL("ntdll").NtResumeProcess(process) == 0)
            self.close = handles.pop_all().close

    def terminate(self) -> None:
        """With no console this fails, and only the kill ends the group."""
        jobs.kernel.GenerateConsoleCtrlEvent(int(signal.CTRL_BREAK_EVENT), self.leader)

    def kill(self) -> None:
        jobs.kernel.TerminateJobObject(self.job, 1)

    def has_ended(self) -> bool:
        return jobs.ask_job(self.job, jobs.JOB_ACCOUNTING, ACTIVE_PROCESSES) == (0,)
