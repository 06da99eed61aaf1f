"""A recording as text and as Trace Event JSON, and the timeline beneath both."""

import asyncio
import json
import time
from collections import defaultdict

import pytest

import wakeloop as wl
from wakeloop.observe.words import printable
from wakeloop.trace import Event
from wakeloop.trace.events import Trace, TracedTask
from wakeloop.trace.text import as_text
from wakeloop.trace.timeline import Span, longest_polls, spans_of


def made_up(*rows):
    """Events from rows of (time, kind, task id)."""
    return [
        Event(at, kind, "job", task, "main", 1, "", "", "", None, 0, kind in ("spawn", "wake"))
        for at, kind, task in rows
    ]


def trace_of(events):
    tasks = {event.task_id: TracedTask(event.task) for event in events}
    return Trace(events, 0, events[-1].time, tasks, [])


def saved_json(recording, folder):
    recording.save(folder / "trace.json")
    return json.loads((folder / "trace.json").read_bytes())["traceEvents"]


def test_time_in_the_queue_is_set_apart_from_time_waiting():
    kinds = ["spawn", "poll", "pending", "wake", "poll", "wake", "pending", "poll"]
    assert spans_of(made_up(*[(0, kind, 1) for kind in kinds])) == [
        Span(1, "queued", 0, 1),
        Span(1, "running", 1, 2, cause=0),
        Span(1, "waiting", 2, 3),
        Span(1, "queued", 3, 4),
        Span(1, "running", 4, 6, cause=3),
        Span(1, "queued", 6, 7),  # It was woken during its poll, so it never waits.
        Span(1, "running", 7, None, cause=5),
    ]


def test_an_eager_childs_time_is_not_charged_to_its_parent():
    events = made_up(
        (0, "spawn", 1), (3, "poll", 1), (4, "poll", 2), (9, "done", 2), (10, "done", 1)
    )
    polls = longest_polls(trace_of(events), spans_of(events))
    assert [(poll.task_id, poll.seconds, poll.inside) for poll in polls] == [(2, 5, 0), (1, 2, 5)]
    assert polls[1].longest_queued == 3


def test_tasks_that_share_a_name_are_told_apart_in_text():
    lines = as_text(trace_of(made_up((0, "spawn", 1), (0, "spawn", 2)))).splitlines()
    assert [line.split()[1] for line in lines[1:3]] == ["job#1", "job#2"]


def test_text_tells_the_story_and_then_what_blocked(relay):
    story, ranking = str(relay).split("Longest polls:\n")
    lines = [" ".join(line.split()[1:]) for line in story.splitlines()]
    assert "first wake by a timer (0 wakers out)" in lines
    assert "second wake_by_ref by task first" in lines
    assert any(line.startswith("first PENDING on Sleep at conftest.py:") for line in lines)
    assert ranking.split()[2] == "first"


def test_text_keeps_the_longest_poll_and_the_live_tasks_when_the_ring_wraps(wrapped):
    story, ranking = str(wrapped).split("Longest polls:\n")
    assert ranking.split()[2:5] == ["blocker", "busy", "at"]
    assert story.split("Alive throughout, with no events:")[1].split() == ["idler"]
    assert "--limit" in ranking


def test_a_dropped_poll_is_ranked_though_it_is_a_callback_or_has_not_ended():
    async def main():
        asyncio.current_task().set_name("main")
        with wl.trace.record(limit=5) as recording:
            asyncio.get_running_loop().call_soon(time.sleep, 0.05)
            await asyncio.sleep(0)
            time.sleep(0.1)
            await_later = [wl.spawn(wl.ready(0)) for _ in range(10)]
        await asyncio.gather(*await_later)
        return recording

    ranking = str(wl.run(main())).split("Longest polls:\n")[1].splitlines()
    assert {line.split()[2] for line in ranking[:2]} == {"main", "(callback)"}


def test_names_cannot_forge_lines_or_drive_the_terminal(hostile_recording, hostile_names, tmp_path):
    hostile_recording.save(tmp_path / "trace.txt")
    text = (tmp_path / "trace.txt").read_text(encoding="utf-8")
    assert all(line.isprintable() for line in text.split("\n"))
    assert "two\\nlines\\x1b[2J" in text
    assert hostile_names[0] in text


def test_json_keeps_names_exactly(hostile_recording, hostile_names, tmp_path):
    entries = saved_json(hostile_recording, tmp_path)
    names = {entry["args"]["name"] for entry in entries if entry["name"] == "thread_name"}
    assert names >= set(hostile_names)


def test_each_flow_goes_from_a_slice_of_the_waker_to_a_poll(relay, tmp_path):
    entries = saved_json(relay, tmp_path)
    names = {each["tid"]: each["args"]["name"] for each in entries if each["ph"] == "M"}

    def slice_at(point):
        around = (
            each
            for each in entries
            if (each["ph"], each["tid"]) == ("X", point["tid"])
            and each["ts"] <= point["ts"] <= each["ts"] + each["dur"]
        )
        return names[point["tid"]], max(around, key=lambda each: each["ts"])["name"]

    flows = defaultdict(dict)
    for entry in entries:
        if entry["ph"] in "sf":
            flows[entry["id"]][entry["ph"]] = slice_at(entry)
    assert [(flow["s"], flow["f"]) for flow in flows.values()] == [
        (("MainThread", "thread MainThread"), ("first", "poll")),
        (("MainThread", "thread MainThread"), ("second", "poll")),
        (("MainThread", "a timer"), ("first", "poll")),
        (("first", "poll"), ("second", "poll")),
    ]


@pytest.mark.parametrize(
    ("name", "start"), [("a.HTML", "<!doctype"), ("a.json", '{"traceEvents"'), ("a.log", "ms")]
)
def test_the_suffix_chooses_the_format(relay, tmp_path, name, start):
    relay.save(str(tmp_path / name))
    assert (tmp_path / name).read_text(encoding="utf-8").lstrip().startswith(start)


def test_a_poll_that_began_before_the_events_shows_no_false_state():
    def states(*kinds):
        return [span[1:3] for span in spans_of(made_up(*[(0, kind, 1) for kind in kinds]))]

    assert states("wake", "pending", "poll") == [("queued", 1), ("running", 2)]
    assert states("pending", "poll") == [("running", 1)]
    assert states("pending", "wake", "poll") == [("waiting", 0), ("queued", 1), ("running", 2)]


def test_a_poll_that_outlasts_the_recording_is_ranked_and_an_idle_task_is_counted():
    async def main():
        asyncio.current_task().set_name("main")
        _idle = wl.spawn(wl.pending(), "idle")
        await wl.yield_now()
        with wl.trace.record() as recording:
            time.sleep(0.2)
        return recording

    *_, longest, _, summary = str(wl.run(main())).splitlines()
    assert longest.split()[2:5] == ["main", "busy", "at"] and "begun before" in longest
    assert summary.startswith("0 events, 2 tasks, ")


def test_a_select_inside_a_join_has_its_verdict():
    async def main():
        await wl.join(wl.sleep(1), wl.select(wl.pending(), wl.sleep(1)))

    with wl.trace.record() as recording:
        wl.run(main(), clock="virtual")
    assert "Join (child 1: branch 1)" in str(recording)


def test_waits_have_the_names_that_the_program_wrote():
    async def read():
        with (
            await wl.net.TcpListener.bind("127.0.0.1", 0) as listener,
            await wl.net.TcpStream.connect(*listener.local_address) as client,
        ):
            await client.write_all(b"secret")
            await client.read_until(b"secret")

    async def accept():
        with await wl.net.TcpListener.bind("127.0.0.1", 0) as listener:
            await listener.accept()

    async def grouped():
        async with wl.TaskGroup() as group:
            group.spawn(wl.Event().wait())

    async def main():
        tasks = [wl.spawn(task()) for task in (read, accept, grouped)]
        await wl.sleep(1)
        for task in tasks:
            task.cancel()

    with wl.trace.record() as recording:
        wl.run(main(), clock="virtual")
    waits = {event.what for event in recording.events if event.kind == "pending"}
    assert waits >= {"TcpListener.accept()", "TcpStream.read_until()", "Event.wait()"}
    assert "the end of TaskGroup()" in waits
    assert "secret" not in str(recording)


def test_a_joiner_is_kept_only_where_it_joins():
    family = "\U0001f469\u200d\U0001f467"
    assert printable(f"{family} a\u200db\u200d") == f"{family} a\\u200db\\u200d"


def test_text_says_who_cancelled_what_won_and_whose_child_a_task_is(cancellation):
    lines = [
        " ".join(line.split()[1:]).partition(" at ")[0] for line in str(cancellation).splitlines()
    ]
    assert [line for line in lines if " cancel " in line or "Ready Timeout" in line] == [
        "main Ready Timeout (in time, branch 1)",
        "victim cancel by task killer",
        "helper cancel by task killer",
        "main Ready Timeout (timed out, raised TimeoutError)",
        "main Ready Timeout (in time, raised TimeoutError)",
        "main cancel (timed out) by a timer",
    ]
    assert "Children:\n  main: victim, killer\n  victim: helper\n" in str(cancellation)


def test_a_group_cancels_its_block_once_however_many_children_fail():
    async def fail():
        raise ValueError

    async def main():
        with pytest.raises(ExceptionGroup):
            async with wl.TaskGroup() as group:
                for _ in range(3):
                    group.spawn(fail())
                await wl.pending()

    with wl.trace.record() as recording:
        wl.run(main())
    assert sum(event.kind == "cancel" and event.task_id == 1 for event in recording.events) == 1
