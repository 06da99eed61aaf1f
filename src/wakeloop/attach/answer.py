"""Answering the command, on a thread that lives for one request.

All that it needs is imported here, where the doorbell keeps forks away.
"""

import itertools
import json
import time
from io import FileIO

from wakeloop.attach.protocol import Request, write_line
from wakeloop.observe.probe import open_loops
from wakeloop.observe.report import report
from wakeloop.system.forks import register_at_fork
from wakeloop.trace.recording import Recording, record

ROWS_IN_A_LINE = 1000

open_recordings: set[Recording] = set()


def write_answer(file: FileIO, request: Request) -> None:
    answer = hand_over_recording(file, request) if request.seconds else {"report": report()}
    write_line(file, json.dumps(answer))


def hand_over_recording(file: FileIO, request: Request) -> dict[str, object]:
    """A few rows at a time. The command replays them, since that takes far more memory."""
    if not open_loops():
        return {}
    recording = record(limit=request.limit)
    open_recordings.add(recording)
    try:
        with recording:
            time.sleep(request.seconds)
    finally:
        open_recordings.discard(recording)
    facts, rows = recording._export()
    while batch := list(itertools.islice(rows, ROWS_IN_A_LINE)):
        write_line(file, json.dumps(batch))
    return {"recording": facts}


def end_inherited_recordings() -> None:
    """A forked child does not have the threads that would end them."""
    while open_recordings:
        open_recordings.pop().__exit__()


register_at_fork(after_in_child=end_inherited_recordings)
