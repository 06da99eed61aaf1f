"""What `wakeloop ps` and `trace --pid` have another process run. The command appends the call.

It is run on the main thread, at any moment and perhaps under a lock. So that only starts a thread,
which answers in a file: an empty line at once, and then a line of JSON.
"""

import _thread
import os
import sys
import time


def start(answer_path: str, expiry: float, recording: tuple[float, int, str] | None) -> None:
    try:
        if time.time() < expiry:  # The command may have been killed long ago.
            _thread.start_new_thread(answer, (answer_path, recording))
    except RuntimeError:  # It is exiting, or out of threads.
        return


def answer(path: str, recording: tuple[float, int, str] | None) -> None:
    import json

    try:
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "w", encoding="ascii") as file:
            print(file=file, flush=True)
            try:
                reply = work(recording)
            except Exception as error:
                reply = {"error": f"could not answer: {type(error).__name__}: {error}"}
            print(json.dumps(reply), file=file)
    except OSError:  # The command has gone.
        return


def work(request: tuple[float, int, str] | None) -> dict[str, object]:
    if "wakeloop" not in sys.modules:
        return {"error": "has not imported wakeloop"}
    if request is None:
        from wakeloop.observe.report import report

        return {"report": report()}
    from wakeloop.trace.recording import record
    from wakeloop.trace.text import summary

    seconds, limit, suffix = request
    with record(limit=limit, title=f"Process {os.getpid()}") as recording:
        time.sleep(seconds)
    content = recording._render(suffix)
    return {"content": content, "summary": summary(recording.events, recording.dropped)}
