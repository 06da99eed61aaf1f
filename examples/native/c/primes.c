/* A future in C. A pthread counts primes, and wakes the task without ever touching Python. */
#include <wakeloop_api.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

static const wl_api *wakeloop;

typedef struct {
    long limit, count;
    bool started;
    atomic_bool done, abandoned;
    atomic_int owners;    /* The future and its thread. The last to leave frees the job. */
    pthread_mutex_t lock; /* Guards `waker`. */
    wl_waker waker;       /* Its vtable is NULL when there is none. */
} job;

static void leave(job *self) {
    if (atomic_fetch_sub(&self->owners, 1) > 1) return;
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* A waker's slots may run Python code, so wakers only change hands under the lock. They are
 * cloned before it, and woken or dropped after it. */
static wl_waker swap_waker(job *self, wl_waker next) {
    pthread_mutex_lock(&self->lock);
    wl_waker previous = self->waker;
    self->waker = next;
    pthread_mutex_unlock(&self->lock);
    return previous;
}

static bool is_prime(long number) {
    for (long divisor = 2; divisor <= number / divisor; divisor++)
        if (number % divisor == 0) return false;
    return true;
}

static void *work(void *data) {
    job *self = data;
    for (long number = 2; number < self->limit && !self->abandoned; number++)
        self->count += is_prime(number);
    self->done = true;
    wl_waker waker = swap_waker(self, (wl_waker){0});
    if (waker.vtable) wl_waker_wake(&waker);
    leave(self);
    return NULL;
}

static int start(job *self) {
    pthread_t thread;
    self->owners++;
    int error = pthread_create(&thread, NULL, work, self);
    if (error) {
        self->owners--;
        errno = error;
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    pthread_detach(thread);
    self->started = true;
    return 0;
}

static wl_poll job_poll(void *data, const wl_waker *waker, PyObject **result) {
    job *self = data;
    if (!self->started && start(self) < 0) return WL_POLL_ERROR;
    /* Leave the waker first and look second, or the thread could finish between the two. */
    wl_waker previous = swap_waker(self, wl_waker_clone(waker));
    if (previous.vtable) wl_waker_drop(&previous);
    if (!self->done) return WL_POLL_PENDING;
    *result = PyLong_FromLong(self->count);
    return *result ? WL_POLL_READY : WL_POLL_ERROR;
}

/* It does not join the thread, which may need the GIL to finish a wake. */
static void job_drop(void *data) {
    job *self = data;
    self->abandoned = true;
    wl_waker waker = swap_waker(self, (wl_waker){0});
    if (waker.vtable) wl_waker_drop(&waker);
    leave(self);
}

static const wl_future_vtable job_vtable = {
    .name = "CountPrimes",
    .poll = job_poll,
    .drop = job_drop,
};

static PyObject *count_below(PyObject *Py_UNUSED(module), PyObject *argument) {
    long limit = PyLong_AsLong(argument);
    if (limit == -1 && PyErr_Occurred()) return NULL;
    job *self = malloc(sizeof *self);
    if (!self) return PyErr_NoMemory();
    *self = (job){.limit = limit, .owners = 1};
    pthread_mutex_init(&self->lock, NULL);
    return wakeloop->future_new(self, &job_vtable);
}

static PyMethodDef methods[] = {
    {"count_below", count_below, METH_O, "A future of how many primes are below the limit."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "primes", .m_methods = methods};

PyMODINIT_FUNC PyInit_primes(void) {
    if (!(wakeloop = wl_import())) return NULL;
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
