"""A changing set of things to wait for, whose results come as they finish.

Every child is a task. `Results` owns them, and queues each as it ends. `Unordered` is only the
program's handle on that: the children do not hold the handle, so dropping it can close them.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from wakeloop.core.asyncio_bridge cimport is_cancelled_error
from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future, MustAwait
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport call_and_report
from wakeloop.core.waker cimport Context, Waker, adopt_waker
from wakeloop.ffi.capi cimport PyCoro_CheckExact, raise_error
from wakeloop.ffi.csrc cimport (
    wl_cell,
    wl_cell_yield,
    wl_wake_set,
    wl_wake_set_close,
    wl_wake_set_collect,
    wl_wake_set_next,
    wl_wake_set_watch,
    wl_waker,
    wl_waker_clone,
    wl_waker_wake_by_ref,
)
from wakeloop.ffi.lazy_context cimport capture_context
from wakeloop.loop.task cimport Task, current_task
from wakeloop.runtime.cancel cimport CancelScope, new_scope
from wakeloop.runtime.completion cimport Failure, raised
from wakeloop.runtime.join_future cimport join_future
from wakeloop.runtime.raw_task cimport is_blocked
from wakeloop.runtime.ready_queue cimport new_wake_set
from wakeloop.runtime.runtime cimport Runtime, StandInRuntime, has_closed, runtime_here
from wakeloop.tasks.children cimport Children, error_of, has_succeeded, value_of
from wakeloop.tasks.combinator cimport close_child, is_cancellation, put_back
from wakeloop.tasks.subtask cimport as_future, new_subtask

from collections import deque
from collections.abc import Iterable
from types import GenericAlias

from wakeloop.core.asyncio_bridge import isfuture, running_loop
from wakeloop.core.errors import CancelledError, check_at_least_one, discard


@cython.final
@cython.internal
cdef class Results(Children):
    """An Unordered's children, from one close to the next.

    A child's note is its *source*: the `Future` that was pushed, which can put back a result that
    nobody reads. For a coroutine it is None.
    """

    cdef Runtime home  # Where the children run. None until the first push, read or block.
    cdef CancelScope block  # Of the `async with`, if there is one.
    cdef object unstarted  # A deque of (awaitable, context).
    cdef object supply  # An iterator that is read only as there is room, or None.
    # A queue of (value or Failure, source), as two stacks. A deque's lock could suspend ours.
    cdef list newest_unread
    cdef list oldest_unread  # In reverse.
    cdef Py_ssize_t started  # The children that are running or unread.
    cdef Py_ssize_t limit
    cdef Waker reader
    cdef bint is_leaving  # The block has ended, and waits for the children.
    cdef bint is_filling
    cdef bint must_fill_again
    # With no loop, the children are subtasks, and run inside the reader's poll.
    cdef wl_wake_set* woken
    cdef bint is_stepping

    def __cinit__(self, Py_ssize_t limit):
        self.kind, self.limit, self.unstarted = "Unordered", limit, deque()
        self.newest_unread, self.oldest_unread = [], []

    def __dealloc__(self):
        if self.woken:
            wl_wake_set_close(self.woken)

    cdef int open_block(self, CancelScope block) except -1:
        with cython.critical_section(self):
            self.block, self.takes_exits = block, True
        self.set_parent(block.task)
        return self.find_home(True)

    # Starting children.

    cdef int queue(self, awaitables, str caller) except -1:
        for awaitable in check_awaitables(awaitables, caller):
            self.unstarted.append((awaitable, capture_context()))
        return 0

    cdef int find_home(self, bint needs_loop) except -1:
        """The children run where they were first needed, for as long as that loop is open."""
        with cython.critical_section(self):
            home = self.home
        if home is not None and not has_closed(home):
            return 0
        cdef Runtime here = runtime_here()
        if needs_loop and here.get_loop() is None:
            here = None
        with cython.critical_section(self):
            if self.home is home:
                self.home = here
        return 0

    cpdef _fill(self):
        """Start children while there is room. If a call is doing so already, it takes these too."""
        while self.is_cancelled and self.start_next(None):  # Each is closed, and not started.
            pass
        with cython.critical_section(self):
            home = self.home
        if home is None or self.started >= self.limit:
            return
        if self.supply is None and not self.unstarted:
            return
        if type(home) is StandInRuntime and home.get_loop() not in (None, running_loop()):
            return home.get_loop().call_soon_threadsafe(self._fill)
        with cython.critical_section(self):
            self.must_fill_again = True
            if self.is_filling:
                return
            self.is_filling = True
        try:
            while self.goes_on_filling():
                while self.started < self.limit and self.start_next(home):
                    pass
        except BaseException:
            self.is_filling = False
            raise
        if not self.started:  # A reader on another thread may be waiting to hear that.
            self.wake_reader()

    cdef bint goes_on_filling(self) noexcept:
        with cython.critical_section(self):
            self.is_filling, self.must_fill_again = self.must_fill_again, False
            return self.is_filling

    cdef bint start_next(self, Runtime home) except -1:
        """Start what was pushed first, or else what the supply gives. False if there is neither."""
        if self.unstarted:
            try:
                awaitable, context = self.unstarted.popleft()
            except IndexError:  # Another thread has closed it.
                return False
            return self.start_child(home, awaitable, context)
        with cython.critical_section(self):
            supply = self.supply
        if supply is None:
            return False
        try:
            awaitable = next(supply, self)
            if awaitable is not self and not PyCoro_CheckExact(awaitable):
                check_awaitables((awaitable,), "Unordered")
        except (Exception, CancelledError) as error:  # It stands for a result, and takes up room.
            self.count_started(1)
            self.child_ended(error, None)
            return True
        if awaitable is not self:
            return self.start_child(home, awaitable, None)
        with cython.critical_section(self):
            self.supply = None
        return True  # The supply may have pushed something before it ended.

    cdef bint start_child(self, Runtime home, awaitable, context) except -1:
        source = awaitable if isinstance(awaitable, Future) else None
        if source is None and not PyCoro_CheckExact(awaitable) and isfuture(awaitable):
            awaitable = join_future(awaitable, False)  # A task that was pushed is only watched.
        child = None
        self.count_started(1)
        try:
            if not self.is_cancelled:  # What a child pushes as it is cancelled never starts.
                child = self.start(home, awaitable, None, context, source)
        finally:
            if child is None:
                self.count_started(-1)
                close_child(as_future(awaitable, False))
        return True

    cdef void count_started(self, Py_ssize_t change) noexcept:
        with cython.critical_section(self):
            self.started += change

    cdef object start_task(self, Runtime runtime, awaitable, name, context):
        if runtime.get_loop() is not None:
            return Children.start_task(self, runtime, awaitable, name, context)
        if not self.woken:
            self.woken = new_wake_set()
        cdef Task task = new_subtask(self.woken, runtime, awaitable, context)
        wl_cell_yield(task.cell)
        return task

    cdef int step_subtasks(self) except -1:
        """Step those that were woken. Once they are abandoned, nobody will do so again."""
        cdef wl_cell* cell
        cdef Task task
        with cython.critical_section(self):
            if not self.woken or self.is_stepping:
                return 0
            self.is_stepping = True
        try:
            wl_wake_set_collect(self.woken)
            while cell := wl_wake_set_next(self.woken):
                task = <Task>cell.entry.owner
                if not is_blocked(task):
                    task.run_nested(runtime_here())
            if self.is_abandoned:
                for task in list(self.running):
                    task.release()
        finally:
            self.is_stepping = False
        return 0

    # Reading.

    cdef int child_ended(self, child, source) except -1:
        cdef bint is_abandoned
        result = (value_of(child) if has_succeeded(child) else raised(error_of(child)), source)
        with cython.critical_section(self):
            is_abandoned = self.is_abandoned
            if not is_abandoned:
                self.newest_unread.append(result)
        return self.drop(result) if is_abandoned else self.wake_reader()

    cdef int wake_reader(self) except -1:
        return self.set_reader(None, True)

    cdef int set_reader(self, Waker waker, bint wakes_the_last) except -1:
        with cython.critical_section(self):
            last, self.reader = self.reader, waker
        if last is not None and wakes_the_last:
            wl_waker_wake_by_ref(&last.raw)
        return 0

    cdef tuple take_result(self):
        """The oldest that is unread, or None."""
        with cython.critical_section(self):
            if not self.oldest_unread:
                if not self.newest_unread:
                    return None
                self.oldest_unread, self.newest_unread = self.newest_unread, self.oldest_unread
                self.oldest_unread.reverse()
            self.started -= 1
            return self.oldest_unread.pop()

    cdef list take_results(self):
        cdef list results = []
        while (result := self.take_result()) is not None:
            results.append(result)
        return results

    cdef bint return_result(self, tuple result) except -1:
        with cython.critical_section(self):
            if self.is_abandoned:
                return False
            self.started += 1
            self.oldest_unread.append(result)
        self.wake_reader()
        return True

    cdef bint is_exhausted(self) except -1:
        with cython.critical_section(self):
            if self.is_abandoned:
                return True
            if self.started or self.is_filling:
                return False
            return self.supply is None and not self.unstarted

    cdef int note_user(self, bint is_reader) except -1:
        """Outside a block, the parent is the task that reads, or failing that one that pushes."""
        if self.block is not None:
            return 0
        task = current_task()
        # A subtask that reads once, under a timeout, should not replace the task around it.
        cdef bint is_subtask = type(task) is Task and not (<Task>task).is_spawned
        if is_reader:
            is_parent = not is_subtask or self._parent is None
        else:  # While a child runs, it may be the one that pushes, and it must not own itself.
            is_parent = not self.unfinished and self._parent is None
        if task is not None and is_parent:
            self.set_parent(task)
        return 0

    # Ending.

    cdef int cancel_all(self, message) except -1:
        with cython.critical_section(self):
            _freed_after_the_lock, self.supply = self.supply, None
        Children.cancel_all(self, message)
        self._fill()
        return 0

    cdef int watch(self, const wl_waker* waker) except -1:
        self.step_subtasks()
        if self.woken:
            wl_wake_set_watch(self.woken, waker)
        return Children.watch(self, waker)

    cdef object finish_block(self, error, cancellation):
        """Raise the block's own error, or else the first that is unread, or else a cancellation."""
        with cython.critical_section(self):
            block = self.block
            if self.is_leaving:
                self.block = None
        failure = None if is_cancelled_error(error) else error
        if failure is None and self.is_leaving:  # `aclose` only reports them.
            failure = self.take_error()
        self.abandon()
        if failure is None:
            failure = cancellation
        elif cancellation is not None and block is not None:
            block.repeat_request(current_task(), cancellation, failure)
        return None if failure is None or failure is error else raise_error(failure)

    cdef object take_error(self):
        """Remove the oldest error from among the unread results, and return it, or None."""
        cdef list results = self.take_results()
        found = None
        for outcome, _ in results:
            if found is None and type(outcome) is Failure and not is_cancellation(outcome):
                found = (<Failure>outcome).error
        for outcome, source in reversed(results):
            if type(outcome) is not Failure or (<Failure>outcome).error is not found:
                self.return_result((outcome, source))
        return found

    cdef int abandon(self) except -1:
        Children.abandon(self)
        self.step_subtasks()
        cdef list results = self.take_results()
        # Values go newest first, so that each goes back at the front of its queue.
        values = [result for result in reversed(results) if type(result[0]) is not Failure]
        for result in values + [result for result in results if type(result[0]) is Failure]:
            self.drop(result)
        return self.wake_reader()

    cdef int drop(self, tuple result) except -1:
        """Deal with a result that nobody will read."""
        outcome, source = result
        if type(outcome) is Failure:
            self.report_error((<Failure>outcome).error)
        elif source is not None:
            put_back(source, outcome)
        return 0


cdef class UnorderedBase:
    """The compiled body of `Unordered`."""

    cdef Results results
    cdef void* reader  # The `Next` that is waiting, if any.
    cdef bint was_read
    cdef bint has_left_block

    def __cinit__(self):
        self.results = Results(PY_SSIZE_T_MAX)

    def __init__(self, awaitables=(), *, limit=None):
        cdef Results results = self.open_results()
        if limit is not None:
            results.limit = check_at_least_one(limit, "a limit")
        if isinstance(awaitables, (list, tuple, set)):
            results.queue(awaitables, "Unordered")
        elif not isinstance(awaitables, Iterable):
            discard(awaitables)
            raise TypeError(
                f"Unordered() needs an iterable of awaitables, not {awaitables!r}: put it in a list"
            )
        elif limit is None:
            results.queue(awaitables, "Unordered")
        else:
            supply = iter(awaitables)
            with cython.critical_section(results):
                _freed_after_the_lock, results.supply = results.supply, supply

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    cdef Results open_results(self):
        """A closed Unordered can be used again, and then starts afresh."""
        with cython.critical_section(self):
            results = self.results
        if not results.is_abandoned:
            return results
        cdef Results fresh = Results(results.limit)
        if results.block is not None and results.block.is_open:
            fresh.open_block(results.block)
        with cython.critical_section(self):
            if self.results is results:
                self.results = fresh
            return self.results

    def push(self, awaitable):
        """Add one and start it, from any thread."""
        cdef Results results = self.open_results()
        # While the block waits for its children, they may still push. What they push never starts.
        if self.has_left_block and not results.is_leaving:
            discard(awaitable)
            raise RuntimeError("an Unordered takes children only until its `async with` has ended")
        results.queue((awaitable,), "push")
        results.find_home(True)
        results.note_user(False)
        results._fill()

    def __len__(self):
        """How many results are still to come, less those of an iterator that is yet unread."""
        cdef Results results = self.open_results()
        return results.started + len(results.unstarted)

    def __aiter__(self):
        return self

    def __anext__(self):
        cdef Next future = Next.__new__(Next)
        future.unordered, self.was_read = self, True
        return future

    def close(self):
        """Empty it: cancel its children, and report unread errors. Dropping it does the same."""
        self.open_results().abandon()

    async def aclose(self):
        """As `close`, and then wait until the children have finished."""
        cdef Results results = self.open_results()
        results.cancel_once()
        await results.leave_block(None, None)

    @cython.binding(True)  # As for `TaskGroup`.
    async def __aenter__(self):
        task = current_task()
        if task is not None:
            self.open_results().open_block(new_scope(task, False))
        self.has_left_block = False
        return self

    @cython.binding(True)
    async def __aexit__(self, kind, error, traceback, /):
        cdef Results results = self.open_results()
        results.is_leaving = self.has_left_block = True
        if results.block is not None:
            results.block.exit(error)
        cancellation = error if is_cancelled_error(error) else None
        if cancellation is None:
            results.cancel_once()
        else:
            results.cancel_all(error.args[0] if error.args else None)
        return await results.leave_block(error, cancellation)

    def __del__(self):
        # The coroutines of one that was never used are left for Python to warn of.
        if self.results is not None and (self.was_read or self.results.home is not None):
            call_and_report(self.results._abandon, ())

    def __repr__(self):
        return f"<Unordered of {len(self)}>"


class Unordered(UnorderedBase):
    """Gives each result to `async for` as it finishes, and ends when none is left.

    The first read or push starts the children. Each is a task, which runs whether or not anyone is
    reading. A child's error is raised in place of its result, and the others go on. With a `limit`,
    no more than that many are running or unread at a time.

    Cancelling a read changes nothing. Leaving `async with` cancels the children, waits for them,
    and raises the first error that nobody has read. A task that was pushed is never cancelled.
    """


@cython.final
@cython.no_gc_clear
@cython.trashcan(True)
cdef class Next(MustAwait):
    """The next result of an `Unordered`."""

    cdef UnorderedBase unordered  # None once the read is over.
    cdef Results taken_from
    cdef Future source

    def __dealloc__(self):
        self.stop_reading()

    cdef object do_poll_now(self):
        cdef UnorderedBase unordered = self.unordered
        if unordered.reader and unordered.reader != <void*>self:
            raise already_read(unordered)
        cdef Results results = unordered.open_results()
        results.find_home(False)
        results.note_user(True)
        results._fill()
        results.step_subtasks()
        return self.take(results)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef UnorderedBase unordered = self.unordered
        with cython.critical_section(unordered):
            if not unordered.reader:
                unordered.reader = <void*>self
        outcome = self.do_poll_now()
        if outcome is not RawPending:
            return outcome
        cdef Results results = unordered.open_results()
        if results.woken:
            wl_wake_set_watch(results.woken, waker)
        results.set_reader(adopt_waker(wl_waker_clone(waker)), False)
        return self.take(results)

    cdef object take(self, Results results):
        cdef tuple result = results.take_result()
        if result is None and not results.is_exhausted():
            return RawPending
        results._fill()
        self.finished = True
        self.do_close()
        if result is None:
            raise StopAsyncIteration
        if type(result[0]) is not Failure:
            self.taken_from, self.source = results, result[1]
            return result[0]
        error = (<Failure>result[0]).error
        if isinstance(error, StopAsyncIteration):
            raise RuntimeError("a child of Unordered() raised StopAsyncIteration") from error
        return raise_error(error)

    cdef int do_close(self) except -1:
        if self.stop_reading():
            self.unordered.open_results().set_reader(None, False)
        self.unordered = None
        return 0

    cdef bint stop_reading(self) noexcept:
        cdef UnorderedBase unordered = self.unordered
        if unordered is None or unordered.reader != <void*>self:
            return False
        unordered.reader = NULL
        return True

    cdef bint do_put_back(self, value) except -1:
        results, source, self.taken_from, self.source = self.taken_from, self.source, None, None
        if results.return_result((value, source)):
            return True
        return source is not None and put_back(source, value)

    def __repr__(self):
        return "anext(Unordered)"


cdef object already_read(UnorderedBase unordered):
    return RuntimeError(
        f"{unordered!r} is already being waited on: read it from one task at a time, and share its "
        "results through a channel"
    )
