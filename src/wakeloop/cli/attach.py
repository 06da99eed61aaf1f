"""`wakeloop ps` and `wakeloop trace --pid`: which processes to ask, and showing their answers."""

import json
import sys
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

from wakeloop.cli.asking import SIGURG, Answer, AttachError, ask
from wakeloop.cli.output import show
from wakeloop.observe.report import as_text
from wakeloop.observe.stacks import Call, describe_stack
from wakeloop.observe.words import printable
from wakeloop.system import processes
from wakeloop.trace.recording import save
from wakeloop.trace.text import ranking, summary, with_unique_names

NO_WORKERS = "With no /proc, the workers of a master cannot be found: give a worker's own id."

Answers = dict[int, Answer]


def ps(pid: int, as_json: bool) -> int:
    answers = ask_family(pid, ask)
    reports = {each: report_in(answer, each) for each, answer in answers.items()}
    if as_json:
        own = reports.pop(pid, report_in({}, pid))
        show(json.dumps(own | {"descendants": list(reports.values())}, indent=2) + "\n")
    else:
        show("\n".join(map(describe, reports.values())))
    return int(any("error" in answer for answer in answers.values()))


def trace(pid: int, seconds: float, limit: int, output: str | None) -> int:
    answers = ask_family(pid, partial(ask, seconds=seconds, limit=limit))
    if not any(answers.values()):
        raise AttachError("runs no wakeloop loop, and none was found below it")
    for each, answer in answers.items():
        if "trace" not in answer:
            sys.stderr.write(describe(report_in(answer, each)))
        elif output is None:
            sys.stderr.write(f"Process {each}:\n{ranking(with_unique_names(answer['trace']))}")
        else:
            path = Path(output)
            if len(answers) > 1:
                path = path.with_stem(f"{path.stem}.{each}")
            try:
                save(answer["trace"], path, f"Process {each}")
            except OSError as error:
                raise AttachError(f"answered, but {path}: {error.strerror}") from None
            outcome = f"wakeloop trace: wrote {path}: {summary(answer['trace'])}"
            print(printable(outcome), file=sys.stderr)
    return int(any("trace" not in answer for answer in answers.values()))


def ask_family(pid: int, question: Callable[[int], Answer]) -> Answers:
    """The process's answer if it runs a loop, and otherwise those of its descendants that do."""
    try:
        own = question(pid)
    except AttachError:
        if below := ask_descendants(pid, question):
            return below
        raise
    if runs_a_loop(own):
        return {pid: own}
    below = ask_descendants(pid, question)
    return below if below and "blocked" not in own else {pid: own} | below


def ask_descendants(ancestor: int, question: Callable[[int], Answer]) -> Answers:
    """All at once, so that their recordings cover the same seconds."""
    if SIGURG and not processes.HAS_PROC and processes.is_running(ancestor):
        print(NO_WORKERS, file=sys.stderr)
    pending: dict[int, Future[Answer]] = {}
    for pid in filter(may_listen, processes.descendants_of(ancestor)):
        pending[pid] = Future()
        # Not in a pool, whose threads Ctrl-C would have to wait for.
        Thread(target=ask_into, args=[pending[pid], question, pid], daemon=True).start()
    answers = {pid: future.result() for pid, future in pending.items()}
    return {
        pid: answer
        for pid, answer in answers.items()
        if runs_a_loop(answer)
        or "blocked" in answer
        or ("error" in answer and processes.has_imported_wakeloop(pid))
    }


def ask_into(future: Future[Answer], question: Callable[[int], Answer], pid: int) -> None:
    try:
        future.set_result(question(pid))
    except AttachError as error:
        future.set_result({"error": str(error)})
    except Exception as error:
        future.set_exception(error)


def may_listen(pid: int) -> bool:
    has_imported = processes.has_imported_wakeloop(pid)
    return bool(SIGURG and processes.handles(pid, SIGURG) if has_imported is None else has_imported)


def runs_a_loop(answer: Answer) -> bool:
    return "trace" in answer or bool(answer.get("report", {}).get("executors"))


def report_in(answer: Answer, pid: int) -> dict[str, Any]:
    """With the process's id as we know it, which differs from its own inside a container."""
    empty: Answer = {"pid": pid, "executors": [], "descriptors": None, "threads": ""}
    return empty | dict(answer.get("report", answer)) | {"pid": pid}


def describe(report: dict[str, Any]) -> str:
    if "error" in report:
        return printable(f"Process {report['pid']} {report['error']}.") + "\n"
    if "blocked" not in report:
        return as_text(report)
    stack = [Call(frame["file"], frame["line"], frame["function"]) for frame in report["blocked"]]
    heading = f"Process {report['pid']} can show only its main thread, which is blocked in a call:"
    return "\n".join([heading, *describe_stack(stack), ""])
