"""How a closing executor gives each task one request to cancel: a second would cut its cleanup."""

cimport cython

from wakeloop.aio.task cimport CLOSE_DUE, CLOSE_SENT, Task

from wakeloop.aio.spawn import awaited_by


def cancel_all(list tasks):
    """Call it on the loop's thread."""
    # Marks come first. On a worker, a combinator or a group may react to the very first request.
    for task in tasks:
        if type(task) is Task:
            with cython.critical_section(task):
                (<Task>task).closing = CLOSE_DUE
    # A request passes down to the task that is awaited. So start from those that nobody awaits, or
    # a long chain would be walked once for each link. Workers' tasks follow the loop's, which
    # may be waiting for them in a `gather`.
    awaited = {id(awaited_by(task)) for task in tasks}
    in_order = sorted(tasks, key=lambda task: (id(task) in awaited, is_a_workers(task)))
    for task, before in [(task, task.cancelling()) for task in in_order]:
        if not was_reached(task, before):
            task.cancel()


cdef bint is_a_workers(task) noexcept:
    return type(task) is Task and (<Task>task).runtime.on_worker


cdef bint was_reached(task, requests_before) except -1:
    """Whether a request to another task has passed down to this one."""
    if type(task) is not Task:
        return task.cancelling() != requests_before
    # Its count would not tell: on a worker, a timeout may make a request and then take it back.
    with cython.critical_section(task):
        return (<Task>task).closing == CLOSE_SENT
