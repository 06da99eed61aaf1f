"""A child and its descendants on Windows: a console group to ask, and a job to kill and count."""

import _winapi
import contextlib
import ctypes
import signal
import subprocess
import sys
from ctypes.wintypes import DWORD, HANDLE
from typing import Any

assert sys.platform == "win32"

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
kernel32.CreateJobObjectW.restype = HANDLE
CREATE_SUSPENDED = 0x4
BASIC_ACCOUNTING = 1  # The class of JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, which is 12 DWORDs.
ACTIVE_PROCESSES = 10  # The index among those.


class ProcessGroup:
    @staticmethod
    def add_options(options: dict[str, Any]) -> dict[str, Any]:
        """The child is suspended until it is in the job, or what it started first would escape."""
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED
        return options | {"creationflags": options.get("creationflags", 0) | flags}

    def __init__(self, leader: int) -> None:
        self.leader = leader
        with contextlib.ExitStack() as handles:
            process = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, leader)
            handles.callback(_winapi.CloseHandle, process)
            if not (job := kernel32.CreateJobObjectW(None, None)):
                raise ctypes.WinError(ctypes.get_last_error())
            handles.callback(_winapi.CloseHandle, job)
            if not kernel32.AssignProcessToJobObject(HANDLE(job), HANDLE(process)):
                raise ctypes.WinError(ctypes.get_last_error())
            # `Popen` has closed the handle of the child's thread, which ResumeThread would need.
            if status := ctypes.WinDLL("ntdll").NtResumeProcess(HANDLE(process)):
                raise OSError(f"cannot resume process {leader}: status {status & 0xFFFFFFFF:#x}")
            self.job, self.close = HANDLE(job), handles.pop_all().close

    def terminate(self) -> None:
        """With no console this fails, and only the kill ends the group."""
        kernel32.GenerateConsoleCtrlEvent(int(signal.CTRL_BREAK_EVENT), self.leader)

    def kill(self) -> None:
        kernel32.TerminateJobObject(self.job, 1)

    def has_ended(self) -> bool:
        counts = (DWORD * 12)()
        size = ctypes.sizeof(counts)
        kernel32.QueryInformationJobObject(self.job, BASIC_ACCOUNTING, counts, size, None)
        return not counts[ACTIVE_PROCESSES]
