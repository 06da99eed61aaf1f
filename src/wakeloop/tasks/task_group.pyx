"""`TaskGroup`: tasks that end before the block that started them does."""

cimport cython

from wakeloop.core.asyncio_bridge cimport is_cancelled_error
from wakeloop.ffi.capi cimport PyCoro_CheckExact, raise_error
from wakeloop.loop.task cimport Task, current_task
from wakeloop.runtime.cancel cimport CancelScope, new_scope
from wakeloop.runtime.completion cimport RAISED
from wakeloop.runtime.join_future cimport join_future
from wakeloop.runtime.runtime cimport Runtime, report
from wakeloop.tasks.children cimport Children, error_of
from wakeloop.tasks.spawn cimport runtime_for_spawn

from wakeloop.core.asyncio_bridge import isfuture
from wakeloop.core.errors import CancelledError, discard


cdef class Group(Children):
    """The compiled body of `TaskGroup`."""

    cdef CancelScope scope  # While the block runs, and until its children have ended.
    cdef bint was_entered
    cdef bint is_ending  # `cancel` has been called, by the program or for an error.

    def __cinit__(self):
        self.kind, self.takes_exits, self.is_sealed = "TaskGroup", True, True

    def spawn(self, awaitable, name=None):
        """As `wakeloop.spawn`. In a group that has been cancelled, the task is too."""
        return self.add(awaitable, name, False)

    def spawn_local(self, awaitable, name=None):
        """As `wakeloop.spawn_local`."""
        return self.add(awaitable, name, True)

    def cancel(self):
        """Cancel the children and the block, which then ends quietly. Any thread may call this."""
        with cython.critical_section(self):
            if self.is_ending:
                return
            self.is_ending, scope = True, self.scope
        # The block goes first. If it waits for a child, it must not see that child end before.
        try:
            if scope is not None:
                scope.cancel()
        finally:
            self.cancel_once()

    # unittest and mock go by `iscoroutinefunction`, which needs a coroutine and `binding`.

    @cython.binding(True)
    async def __aenter__(self):
        parent = current_task()
        cdef CancelScope scope = None if parent is None else new_scope(parent, False)
        cdef bint is_ending
        with cython.critical_section(self):
            if parent is None or self.was_entered:
                raise RuntimeError("a TaskGroup can be entered once, and only inside a task")
            self.scope, self.was_entered, self.is_sealed = scope, True, False
            is_ending = self.is_ending
        self.set_parent(parent)
        if is_ending:
            scope.cancel()
        return self

    @cython.binding(True)
    async def __aexit__(self, kind, error, traceback, /):
        with cython.critical_section(self):
            scope = self.scope
        if scope is None:
            raise RuntimeError("this TaskGroup is not in its `async with` block")
        cdef bint is_own_request = scope.exit(error)
        if is_cancelled_error(error) and not is_own_request:
            self.cancel_all(error.args[0] if error.args else None)
            return await self.leave_block(error, error)
        if error is not None:
            if not isinstance(error, (CancelledError, GeneratorExit)):
                Children.child_ended(self, error, None)
            self.cancel_once()
        return await self.leave_block(error, None)

    def __repr__(self):
        state = ", cancelled" if self.is_cancelled else ""
        return f"<TaskGroup of {self.unfinished}{state}>"

    cdef object add(self, awaitable, name, bint is_local):
        cdef Runtime runtime
        cdef bint is_future = not PyCoro_CheckExact(awaitable) and isfuture(awaitable)
        if is_future and (getattr(awaitable, "_owner", None) is self or self.adopt(awaitable)):
            return awaitable
        child = None
        if not self.is_sealed:
            runtime = runtime_for_spawn(awaitable, "spawn()")
            runtime = runtime.get_loop() if is_local or is_future else runtime.spawn_runtime()
            # What the group cannot own, a child of its own awaits.
            work = join_future(awaitable, True) if is_future else awaitable
            child = self.start(runtime, work, name, None, None)
        if child is None:
            discard(awaitable)
            raise RuntimeError("a TaskGroup takes tasks only until its `async with` has ended")
        return child

    cdef int child_ended(self, child, note) except -1:
        if (<Task>child).state == RAISED:
            Children.child_ended(self, child, note)
            self.cancel()
        return 0

    cdef object finish_block(self, error, cancellation):
        with cython.critical_section(self):
            scope, self.scope = self.scope, None
        if self.failed:
            failure = one_error([error_of(child) for child in self.take_failed()])
            if cancellation is not None:
                scope.repeat_request(current_task(), cancellation, failure)
            return raise_error(failure)
        if cancellation is None:  # Any CancelledError is the group's own, and ends here.
            return True if is_cancelled_error(error) else None
        return None if cancellation is error else raise_error(cancellation)


cdef object one_error(list errors):
    """An exit comes out bare, or the interpreter would not know it. The rest are reported."""
    # A child's error comes again from each task that awaited that child.
    errors = list({id(error): error for error in errors}.values())
    exits = [error for error in errors if isinstance(error, (KeyboardInterrupt, SystemExit))]
    if not exits:
        group = BaseExceptionGroup("unhandled errors in a TaskGroup", errors)
        group.__suppress_context__ = True
        return group
    for error in errors:
        if not isinstance(error, (KeyboardInterrupt, SystemExit)):
            report("a TaskGroup had this error when it was told to exit", error)
    return exits[0]


class TaskGroup(Group):
    """Leaving its `async with` block waits for every child.

    The first failure cancels the other children and the block, and all the failures come out in an
    `ExceptionGroup`. It keeps no finished task.
    """
