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
from wakeloop.core.thread_state cimport (
    DISPATCHING_EVENT,
    FIRING_TIMERS,
    ThreadState,
    report_unraisable,
    this_thread,
)
from wakeloop.ffi.capi cimport FREE_THREADED, holds_gil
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
from wakeloop.ffi.frames cimport calls_of
from wakeloop.loop.task cimport Task
from wakeloop.observe.probe cimport (
    name_of_awaited,
    name_of_code,
    name_of_future,
    nearest_place,
    spell,
    task_and_code_of,
)
from wakeloop.runtime.ready_queue cimport Observer, Runnable, set_observer
from wakeloop.runtime.runtime cimport run_eval_breaker
from wakeloop.tasks.combinator cimport verdicts_of

import threading
from collections import deque
from operator import itemgetter
from types import CoroutineType

from wakeloop.observe.probe import all_tasks_of, open_loops
from wakeloop.observe.watchdog import executor_threads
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
        uint64_t written

    void wl_rings_init()
    uint64_t wl_rings_append(wl_record record)
    void wl_ring_open(wl_ring* ring)
    void wl_ring_close(wl_ring* ring)
    size_t wl_ring_read(wl_ring* ring, wl_record* out, size_t room, uint64_t* dropped)


cdef extern from "sys/compiler.h" nogil:
    """
    static WL_THREAD_LOCAL unsigned long wl_thread_number;
    """
    unsigned long wl_thread_number
    unsigned long PyThread_get_thread_ident()
    unsigned long PyThread_get_thread_native_id()


cdef enum Kind:  # The first four are the values of wl_slot.
    CLONE, WAKE, WAKE_BY_REF, DROP, QUEUE, SPAWN, POLL, READY, PENDING, DONE, CALL, RETURN, CANCEL

cdef tuple KINDS = (
    "clone", "wake", "wake_by_ref", "drop", "queue",
    "spawn", "poll", "ready", "pending", "done", "call", "return", "cancel",
)

# Threads may add their notes in another order than their records, so keep a few more notes.
cdef Py_ssize_t SPARE_NOTES = 1024
cdef tuple NO_PLACE = (None, 0)

cdef list open_logs = []
cdef dict subjects = {}  # By the id of each unfinished task.
cdef dict site_sets = {}  # So that tasks that are alike share one.
cdef dict live_threads = threading._active
cdef dict thread_names = {}
cdef object switch = threading.RLock()

wl_rings_init()
register_at_fork(
    before=switch.acquire, after_in_parent=switch.release, after_in_child=switch.release
)


# Writing.

cdef unsigned long thread_number() noexcept nogil:
    global wl_thread_number
    if not wl_thread_number:
        wl_thread_number = PyThread_get_thread_native_id()
    return wl_thread_number


cdef uint64_t write(Kind kind, void* address, uint64_t word) noexcept nogil:
    cdef ThreadState* thread = this_thread()
    # A clone or a drop may come inside a critical section, which a dict's lock could suspend.
    if kind != CLONE and kind != DROP and holds_gil():
        with gil:
            name_this_thread()
    return wl_rings_append(
        wl_record(0, 0, <uintptr_t>address, word, thread_number(), thread.fd, kind, thread.activity)
    )


cdef int note(Kind kind, void* address, uint64_t word, subject, str what, tuple place) except -1:
    if not open_logs:
        return 0
    code, line = place or NO_PLACE
    entry = (write(kind, address, word), subject, what, code, line)
    for log in tuple(open_logs):
        (<Log>log).notes.append(entry)
    return 0


cdef void name_this_thread() noexcept:
    """It may be gone by the end of the recording. `current_thread()` would run bytecode."""
    if thread_number() not in thread_names:
        if (thread := live_threads.get(PyThread_get_thread_ident())) is not None:
            thread_names[thread_number()] = thread._name


cdef int learn_thread_names() except -1:
    """For the threads that write their records without the GIL, and so cannot name themselves."""
    for thread in live_threads.copy().values():
        thread_names[getattr(thread, "_native_id", None)] = thread._name
    return 0


@cython.final
@cython.internal
cdef class Subject:
    """What a log knows of a task, without keeping the task alive."""

    cdef object name
    cdef uintptr_t cell  # Zero for a stock task.
    cdef object task
    cdef frozenset sites  # The names of the functions and files that were seen in its stack.


cdef Subject subject_of(task, calls=()):
    cdef Subject subject = subjects.get(<uintptr_t><void*>task)
    name = task.get_name()
    sites = [site for code, _ in calls for site in (code.co_qualname, code.co_filename)]
    if subject is None or subject.task() is not task:
        subject = Subject.__new__(Subject)
        subject.name, subject.task, subject.sites = name, PyWeakref_NewRef(task, None), frozenset()
        subject.cell = <uintptr_t>(<Task>task).cell if type(task) is Task else 0
        subjects[<uintptr_t><void*>task] = subject
    with cython.critical_section(subject):
        subject.name = name
        if not subject.sites.issuperset(sites):
            sites = subject.sites.union(sites)
            subject.sites = site_sets.setdefault(sites, sites)
    return subject


cdef int learn_live_tasks() except -1:
    for loop in open_loops():
        for task in all_tasks_of(loop):
            run_eval_breaker()  # There may be very many, and their loop needs the GIL.
            with cython.critical_section(task):
                if not task.done():  # Without the GIL, its frames may be changing.
                    subject_of(task, () if FREE_THREADED else calls_of(task.get_coro()))
    return 0


cdef int note_task(Kind kind, task, str what, void* address=NULL) except -1:
    """For a task that this thread is starting or stepping."""
    cdef uint64_t word = 0
    if not open_logs:  # The recording ended during this step.
        return 0
    if type(task) is Task and (<Task>task).cell:
        word = wl_cell_peek((<Task>task).cell)
    calls = calls_of(task.get_coro())
    subject = subject_of(task, calls if kind == PENDING or kind == SPAWN else ())
    return note(kind, address, word, subject, what, None if kind == DONE else nearest_place(calls))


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


cdef int note_cancel(task) except -1:
    with cython.critical_section(task):
        if not open_logs or not (<Task>task).cell:
            return 0
        word, subject = wl_cell_peek((<Task>task).cell), subject_of(task)
    return note(CANCEL, NULL, word, subject, "", None)


cdef int note_callback(Kind kind, runnable, task, code) except -1:
    """The call or the return of a callback, which may be the step of a stock task."""
    cdef void* address = <void*>runnable if kind == CALL else NULL
    if task is None:
        return note(kind, address, 0, None, name_of_code(code), None)
    if kind == RETURN:
        return note_end_of_step(task)
    # The only trace of a stock task's spawn is that its first step was queued.
    is_new = type(code) is CoroutineType and not (code.cr_suspended or code.cr_running)
    return note_task(SPAWN if is_new else POLL, task, name_of_code(code), address)


cdef str name_with_outcome(Awaiter awaiter):
    """As in "Timeout (in time, branch 1)": a verdict for each combinator on the way."""
    cdef list remarks = verdicts_of(awaiter.future)
    if awaiter.stage == FAILED:
        remarks.append(f"raised {type(awaiter.outcome).__name__}")
    name = name_of_future(awaiter.future)
    return f"{name} ({', '.join(remarks)})" if remarks else name


# The hooks.

cdef int observe(Kind kind, subject, detail=None) noexcept:
    """An error here must not reach the run loop, which would stop, or lose the task."""
    try:
        if kind == SPAWN or kind == POLL:
            note_task(kind, subject, name_of_code((<Task>subject).coroutine))
        elif kind == READY:
            note_task(READY, subject, name_with_outcome(detail))
        elif kind == PENDING:
            note_end_of_step(subject)
        elif kind == CANCEL:
            note_cancel(subject)
        else:
            if kind == CALL:  # A handle lets go of its callback as it runs.
                detail += task_and_code_of(subject)
            if detail:
                note_callback(kind, subject, detail[0], detail[1])
    except BaseException as error:
        report_unraisable(error, TRACER)
    return 0


@cython.final
@cython.internal
cdef class Tracer(Observer):
    cdef int spawned(self, task) except -1:
        return observe(SPAWN, task)

    cdef int cancelled(self, task) except -1:
        return observe(CANCEL, task)

    cdef int step_began(self, task) except -1:
        return observe(POLL, task)

    cdef int wait_ended(self, task, Awaiter awaiter) except -1:
        return observe(READY, task, awaiter)

    cdef int step_ended(self, task) except -1:
        return observe(PENDING, task)

    cdef void waker_used(self, wl_cell* cell, wl_slot slot) noexcept nogil:
        write(<Kind>slot, cell, wl_cell_peek(cell))

    cdef void callback_queued(self, void* runnable) noexcept nogil:
        write(QUEUE, runnable, 0)

    cdef int run_callback(self, runnable) except -1:
        cdef list task_and_code = []
        observe(CALL, runnable, task_and_code)
        try:
            return (<Runnable>runnable).run()
        finally:
            observe(RETURN, runnable, task_and_code)


cdef Tracer TRACER = Tracer()


# Reading.

@cython.final
cdef class Log:
    """The newest `limit` records, from `open` until `close`."""

    cdef wl_ring ring
    cdef object notes
    cdef readonly double start, end
    cdef dict under_way  # By thread, the task that was running as the log was opened.
    cdef list unfinished
    cdef dict thread_names

    def __cinit__(self, limit):
        if not isinstance(limit, int):
            raise TypeError(f"a recording's limit is a whole number of events, not {limit!r}")
        if limit < 1:
            raise ValueError(f"a recording's limit must be at least 1 event, not {limit}")
        self.ring.records = <wl_record*>calloc(limit, sizeof(wl_record))
        if not self.ring.records:
            raise MemoryError(f"there is no room to record {limit} events: lower the limit")
        self.ring.capacity = limit
        self.notes = deque(maxlen=limit + SPARE_NOTES)
        self.under_way, self.unfinished, self.thread_names = {}, [], {}

    def __dealloc__(self):
        wl_ring_close(&self.ring)
        free(self.ring.records)

    def open(self):
        with switch:
            if self.start:
                raise RuntimeError("a recording can be used once: call record() for a new one")
            learn_thread_names()
            self.start = wl_monotonic()
            open_logs.append(self)
            wl_ring_open(&self.ring)
            set_observer(TRACER)
            try:
                for thread in executor_threads():
                    if (step := thread.step_so_far()) and step[2] is not None:
                        self.under_way[thread.native_id] = subject_of(step[2], step[3])
                learn_live_tasks()
            except BaseException:
                self.close()
                raise

    def close(self):
        with switch:
            if self not in open_logs:
                return
            wl_ring_close(&self.ring)
            self.end = wl_monotonic()
            self.copy_shared_state()
            open_logs.remove(self)
            if not open_logs:
                set_observer(None)
                subjects.clear()
                site_sets.clear()
                thread_names.clear()

    cdef int copy_shared_state(self) except -1:
        learn_thread_names()
        self.thread_names.update(thread_names)
        self.unfinished = [subject for subject in subjects.copy().values() if is_alive(subject)]
        return 0

    def read(self):
        """Facts about the whole log, and a row for each record, as `replay` takes them."""
        cdef size_t room = min(self.ring.written, self.ring.capacity)
        cdef bytearray copy = bytearray(room * sizeof(wl_record))
        cdef uint64_t dropped = 0
        cdef size_t kept = wl_ring_read(&self.ring, <wl_record*><char*>copy, room, &dropped)
        notes = sorted(self.notes.copy(), key=itemgetter(0))
        with switch:
            if self in open_logs:
                self.copy_shared_state()
            named = {*self.unfinished, *self.under_way.values(), *map(itemgetter(1), notes)}
            sites = {}
            facts = {
                "dropped": dropped,
                "seconds": (self.end or wl_monotonic()) - self.start,
                "subjects": [describe(subject, sites) for subject in named - {None}],
                "sites": [" ".join(sorted(each)) for each in sites],
                "unfinished": list(map(id, self.unfinished)),
                "under_way": [(thread, id(each)) for thread, each in self.under_way.items()],
                "threads": list(self.thread_names.items()),
            }
        return facts, _rows_of(copy, kept, notes, self.start)


cdef tuple describe(Subject subject, dict sites):
    with cython.critical_section(subject):
        return id(subject), subject.name, subject.cell, sites.setdefault(subject.sites, len(sites))


cdef bint is_alive(Subject subject) except -1:
    task = subject.task()
    return task is not None and not task.done()


def _rows_of(bytearray records, size_t count, list notes, double start):
    cdef wl_record* record
    cdef Py_ssize_t next_note = 0
    cdef size_t index
    for index in range(count):
        record = <wl_record*><char*>records + index
        while next_note < len(notes) and notes[next_note][0] < record.serial:
            next_note += 1
        if record.kind <= QUEUE:
            yield unpack(record, start) + (0, "", "", "")
        # Another thread may be between a record and its note.
        elif next_note < len(notes) and notes[next_note][0] == record.serial:
            _, subject, what, code, line = notes[next_note]
            place, function = (spell((code, line)), code.co_qualname) if code else ("", "")
            yield unpack(record, start) + (id(subject), what, place, function)


cdef tuple unpack(const wl_record* record, double start):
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
        KINDS[record.kind],
        record.time - start,
        record.thread,
        record.address,
        record.activity == FIRING_TIMERS,
        record.fd if record.activity == DISPATCHING_EVENT else None,
        wakers,
        schedules,
    )
