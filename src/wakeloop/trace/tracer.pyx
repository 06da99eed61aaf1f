"""The hooks that are in place while anything is being recorded, and the log that they fill.

Each hook writes one record to plain C memory, since a waker may be used where no Python can run.
Hooks that do have Python add a note, with names and lines, under the record's serial number.
Working out what caused what is left for afterwards, in `replay`.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

from wakeloop.core.awaiter cimport FAILED, Awaiter
from wakeloop.core.thread_state cimport DISPATCHING_EVENT, FIRING_TIMERS, ThreadState, this_thread
from wakeloop.ffi.csrc cimport (
    WL_DONE,
    WL_NEEDS_WAKER,
    WL_NOTIFIED,
    WL_SCHEDULED,
    wl_cell,
    wl_cell_peek,
    wl_monotonic,
    wl_slot,
    wl_wakers,
)
from wakeloop.loop.handle cimport Handle
from wakeloop.loop.task cimport Task
from wakeloop.observe.probe cimport (
    asyncio_task_stepped_by,
    name_of_awaited,
    name_of_code,
    name_of_future,
    place_of,
)
from wakeloop.observe.sampler cimport Sample
from wakeloop.runtime.ready_queue cimport Observer, Runnable, set_observer
from wakeloop.runtime.runtime cimport run_eval_breaker
from wakeloop.tasks.combinator cimport Combinator
from wakeloop.trace.ranking cimport Ranking

import asyncio
import threading
from collections import deque
from types import CoroutineType

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.observe.probe import tasks_by_executor
from wakeloop.observe.sampler import subscribe, unsubscribe
from wakeloop.system.forks import register_at_fork


cdef extern from "rings.h" nogil:
    ctypedef struct wl_record:
        uint64_t serial
        double time
        uintptr_t address
        uint64_t word
        unsigned long thread
        int fd
        unsigned char kind
        unsigned char activity

    ctypedef struct wl_ring:
        wl_record* records
        size_t capacity

    void wl_rings_init()
    uint64_t wl_rings_append(wl_record record)
    void wl_ring_open(wl_ring* ring)
    void wl_ring_close(wl_ring* ring)
    uint64_t wl_ring_read(wl_ring* ring, wl_record** out)


cdef extern from "sys/compiler.h" nogil:
    """
    static WL_THREAD_LOCAL unsigned long wl_thread_number;
    static _Atomic int wl_new_thread_seen;
    """
    unsigned long wl_thread_number
    bint wl_new_thread_seen
    unsigned long PyThread_get_thread_native_id()


cdef enum Kind:  # The first four are the values of wl_slot.
    CLONE, WAKE, WAKE_BY_REF, DROP, QUEUE, SPAWN, POLL, READY, PENDING, DONE, CALL, RETURN, CANCEL

cdef tuple KINDS = (
    "clone", "wake", "wake_by_ref", "drop", "queue",
    "spawn", "poll", "ready", "pending", "done", "call", "return", "cancel",
)

# Threads may add their notes in another order than their records, so keep a few more notes.
cdef Py_ssize_t SPARE_NOTES = 1024
cdef Py_ssize_t MOST_SAMPLES = 100_000
cdef double SAMPLE_PERIOD = 0.005

cdef list open_logs = []
cdef dict subjects = {}  # By the id of each unfinished task.
cdef dict live_threads = threading._active
cdef dict thread_names = {}
cdef Py_ssize_t threads_named = 0
cdef object switch = threading.RLock()
cdef object current_task = asyncio.current_task

wl_rings_init()
register_at_fork(
    before=switch.acquire, after_in_parent=switch.release, after_in_child=switch.release
)


# Writing.

cdef unsigned long thread_number() noexcept nogil:
    global wl_thread_number, wl_new_thread_seen
    if not wl_thread_number:
        wl_thread_number = PyThread_get_thread_native_id()
        wl_new_thread_seen = True
    return wl_thread_number


cdef uint64_t write(Kind kind, void* address, uint64_t word) noexcept nogil:
    cdef ThreadState* thread = this_thread()
    return wl_rings_append(
        wl_record(0, 0, <uintptr_t>address, word, thread_number(), thread.fd, kind, thread.activity)
    )


cdef int note(Kind kind, void* address, uint64_t word, subject, str what, tuple place) except -1:
    if not open_logs:
        return 0
    entry = (write(kind, address, word), subject, what, place)
    for log in tuple(open_logs):
        (<Log>log).add(kind, address, entry)
    if wl_new_thread_seen or len(live_threads) != threads_named:
        learn_thread_names()
    return 0


cdef int learn_thread_names() except -1:
    """A thread may be gone by the end. The public way to list them would run bytecode."""
    global wl_new_thread_seen, threads_named
    wl_new_thread_seen, threads_named = False, len(live_threads)
    for thread in live_threads.copy().values():
        thread_names[getattr(thread, "_native_id", None)] = thread._name
    return 0


@cython.final
cdef class Subject:
    """What a log knows of a task, without keeping the task alive."""

    cdef readonly object name
    cdef readonly uintptr_t cell  # Zero for a stock task.
    cdef object task


cdef Subject known_subject(task):
    cdef Subject subject = subjects.get(<uintptr_t><void*>task)
    return subject if subject is not None and subject.task() is task else None


cdef Subject subject_of(task):
    cdef Subject subject = known_subject(task)
    name = task.get_name()
    if subject is None:
        subject = Subject.__new__(Subject)
        subject.name = name
        subject.task = PyWeakref_NewRef(task, None)
        subject.cell = <uintptr_t>(<Task>task).cell if type(task) is Task else 0
        subjects[<uintptr_t><void*>task] = subject
    with cython.critical_section(subject):
        subject.name = name
    return subject


cdef int learn_live_tasks() except -1:
    for tasks in tasks_by_executor():
        for task in tasks:
            run_eval_breaker()  # There may be very many, and their loop needs the GIL.
            with cython.critical_section(task):
                if not task.done():
                    subject_of(task)
    return 0


cdef int note_task(Kind kind, task, str what, void* address=NULL) except -1:
    """For a task that this thread is starting or stepping."""
    cdef uint64_t word = 0
    if not open_logs:  # The recording ended during this step.
        return 0
    if type(task) is Task and (<Task>task).cell:
        word = wl_cell_peek((<Task>task).cell)
    place = None if kind == DONE else place_of(task.get_coro())
    return note(kind, address, word, subject_of(task), what, place)


cdef int note_end_of_step(task) except -1:
    if not task.done():
        return note_task(PENDING, task, name_of_awaited(task))
    if task.cancelled():
        note_task(DONE, task, "cancelled")
    # Calling exception() would mark the error as retrieved.
    elif (error := task._peek()[1] if type(task) is Task else task._exception) is None:
        note_task(DONE, task, "Ready")
    else:
        note_task(DONE, task, f"raised {type(error).__name__}")
    subjects.pop(<uintptr_t><void*>task, None)
    return 0


# The hooks.

@cython.final
@cython.internal
cdef class Tracer(Observer):
    cdef int spawned(self, task) except -1:
        return note_task(SPAWN, task, name_of_code((<Task>task).coroutine))

    cdef int cancelled(self, task) except -1:
        with cython.critical_section(task):
            if not open_logs or not (<Task>task).cell:
                return 0
            word, subject = wl_cell_peek((<Task>task).cell), subject_of(task)
        return note(CANCEL, NULL, word, subject, "", None)

    cdef int step_began(self, task) except -1:
        return note_task(POLL, task, name_of_code((<Task>task).coroutine))

    cdef int wait_ended(self, task, Awaiter awaiter) except -1:
        return note_task(READY, task, name_with_outcome(awaiter))

    cdef int step_ended(self, task) except -1:
        return note_end_of_step(task)

    cdef void waker_used(self, wl_cell* cell, wl_slot slot) noexcept nogil:
        write(<Kind>slot, cell, wl_cell_peek(cell))

    cdef void callback_queued(self, void* runnable) noexcept nogil:
        write(QUEUE, runnable, 0)

    cdef int run_callback(self, runnable) except -1:
        return run_and_note(<Runnable>runnable)


cdef Tracer TRACER = Tracer()


cdef str name_with_outcome(Awaiter awaiter):
    """As in "Timeout (in time, branch 1)": a verdict for each combinator on the way."""
    cdef list remarks = []
    future = awaiter.future
    while isinstance(future, Combinator):
        if verdict := (<Combinator>future).verdict():
            remarks.append(verdict)
        future = (<Combinator>future).source
    if awaiter.stage == FAILED:
        remarks.append(f"raised {type(awaiter.outcome).__name__}")
    name = name_of_future(awaiter.future)
    return f"{name} ({', '.join(remarks)})" if remarks else name


cdef int run_and_note(Runnable runnable) except -1:
    callback = (<Handle>runnable)._callback if isinstance(runnable, Handle) else runnable
    task = asyncio_task_stepped_by(callback)
    if task is None:
        what = "a cancelled callback" if callback is None else name_of_code(callback)
        note(CALL, <void*>runnable, 0, None, what, None)
    else:
        coroutine = task.get_coro()
        # The only trace of a stock task's spawn is that its first step was queued.
        kind = SPAWN if is_unstarted(coroutine) else POLL
        note_task(kind, task, name_of_code(coroutine), <void*>runnable)
    try:
        return runnable.run()
    finally:
        if task is None:
            note(RETURN, NULL, 0, None, what, None)
        else:
            note_end_of_step(task)


cdef bint is_unstarted(coroutine) except -1:
    return type(coroutine) is CoroutineType and not (coroutine.cr_suspended or coroutine.cr_running)


# Reading.

@cython.final
cdef class Log:
    """The newest `limit` records, from `open` until `close`."""

    cdef wl_ring ring
    cdef object notes
    cdef Ranking ranking
    cdef readonly double start
    cdef readonly tuple opener  # The thread that opened the log, and the task that did or None.
    cdef readonly list unfinished
    cdef readonly list longest
    cdef readonly object samples  # (a step's serial, a place or None for the collector, seconds)
    cdef readonly dict seconds_by_place  # Over all steps. The key None is for the collector.
    cdef readonly dict thread_names

    def __cinit__(self, limit):
        if not isinstance(limit, int):
            raise TypeError(f"a recording's limit is a whole number of events, not {limit!r}")
        if limit < 1:
            raise ValueError(f"a recording's limit must be at least 1 event, not {limit}")
        self.ring.records = allocate(limit)
        self.ring.capacity = limit
        self.notes = deque(maxlen=limit + SPARE_NOTES)
        self.ranking = Ranking()
        self.unfinished = []
        self.longest = []
        self.samples = deque(maxlen=MOST_SAMPLES)
        self.seconds_by_place = {}
        self.thread_names = {}
        self.opener = (0, None)

    def __dealloc__(self):
        wl_ring_close(&self.ring)
        free(self.ring.records)

    def open(self):
        with switch:
            if self.start:
                raise RuntimeError("a recording can be used once: call record() for a new one")
            task = None if running_loop() is None else current_task()
            opener = (thread_number(), None if task is None else subject_of(task))
            with cython.critical_section(self):
                self.opener = opener
            learn_thread_names()
            self.start = wl_monotonic()
            open_logs.append(self)
            wl_ring_open(&self.ring)
            set_observer(TRACER)
            try:
                learn_live_tasks()
                subscribe(self, SAMPLE_PERIOD, self._note_sample, True)
            except BaseException:
                self.close()
                raise

    def close(self):
        with switch:
            if self not in open_logs:
                return
            unsubscribe(self)
            wl_ring_close(&self.ring)
            self.copy_shared_state()
            open_logs.remove(self)
            if not open_logs:
                set_observer(None)
                subjects.clear()
                thread_names.clear()

    cdef int add(self, Kind kind, void* address, tuple entry) except -1:
        self.notes.append(entry)
        if kind == PENDING or kind == DONE or kind == RETURN:
            self.ranking.end(thread_number(), entry[3])
        elif kind == POLL or kind == CALL or (kind == SPAWN and address):
            self.ranking.begin(thread_number(), entry)
        return 0

    def _note_sample(self, Sample sample not None):
        self.add_time(sample.place, sample.seconds_since_look)
        self.add_time(None, sample.collected_since_look)
        serial = self.ranking.running_on(sample.runtime.meter.native_thread)
        if serial and (sample.seconds_in_step or sample.collected_in_step):
            self.samples.append((serial, sample.place, sample.seconds_in_step))
            self.samples.append((serial, None, sample.collected_in_step))

    cdef int add_time(self, tuple place, double seconds) except -1:
        cdef dict totals = self.seconds_by_place
        if seconds > 0 and (place in totals or len(totals) < MOST_SAMPLES):
            totals[place] = totals.get(place, 0) + seconds
        return 0

    cdef int copy_shared_state(self) except -1:
        learn_thread_names()
        self.thread_names.update(thread_names)
        self.unfinished[:] = subjects.copy().values()
        self.longest[:] = self.ranking.polls()
        return 0

    def read(self):
        """How many records were dropped, and a tuple for each that was kept."""
        with switch:
            if self in open_logs:
                self.copy_shared_state()
        cdef wl_record* records = NULL
        cdef uint64_t written = wl_ring_read(&self.ring, &records)
        cdef size_t index, kept = min(written, self.ring.capacity)
        if kept and not records:
            raise MemoryError(f"there is no room to read {kept} events: lower the limit")
        try:
            notes = {entry[0]: entry[1:] for entry in self.notes.copy()}
            return written - kept, [
                unpack(&records[index], notes.get(records[index].serial, (None, "", None)))
                for index in range(kept)
                # Another thread may be between a record and its note.
                if records[index].kind <= QUEUE or records[index].serial in notes
            ]
        finally:
            free(records)


cdef wl_record* allocate(size_t count) except NULL:
    cdef wl_record* records = <wl_record*>calloc(count, sizeof(wl_record))
    if not records:
        raise MemoryError(f"there is no room for a recording of {count} events: lower its limit")
    return records


cdef tuple unpack(const wl_record* record, tuple details):
    cdef uint64_t wakers = wl_wakers(record.word)
    cdef bint schedules = record.kind == SPAWN or record.kind == QUEUE
    if record.kind == CLONE:
        wakers += 1
    elif record.kind == WAKE or record.kind == DROP:
        wakers -= 1
    if record.kind == WAKE or record.kind == WAKE_BY_REF:
        schedules = not record.word & (WL_SCHEDULED | WL_NOTIFIED | WL_DONE)
    elif record.kind == DROP:
        schedules = record.word & WL_NEEDS_WAKER and not wakers
    return (
        record.serial,
        KINDS[record.kind],
        record.time,
        record.thread,
        record.address,
        record.activity == FIRING_TIMERS,
        record.fd if record.activity == DISPATCHING_EVENT else None,
        wakers,
        schedules,
    ) + details
