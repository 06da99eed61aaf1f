/* Threads, locks and conditions. Nothing here needs Python, or its GIL.
 *
 * wl_condition_wait_for returns false once the time is up. Its clock cannot be set back.
 * wl_thread_start returns an errno. Its thread gets no signals, and must be joined.
 * wl_thread_nap stands aside for about 50 microseconds, which is long enough for a thread to wake.
 * A key holds memory from malloc for each thread, and frees that as the thread ends.
 */
#ifndef WL_THREADS_H
#define WL_THREADS_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef void (*wl_procedure)(void);

#ifdef _WIN32

#include <process.h>

#include "clock.h"
#include "win32.h"

typedef SRWLOCK wl_mutex;
#define WL_MUTEX_INIT SRWLOCK_INIT
#define wl_mutex_init InitializeSRWLock
#define wl_mutex_destroy(mutex) ((void)(mutex))
#define wl_mutex_lock AcquireSRWLockExclusive
#define wl_mutex_unlock ReleaseSRWLockExclusive

typedef CONDITION_VARIABLE wl_condition;
#define wl_condition_init InitializeConditionVariable
#define wl_condition_signal WakeConditionVariable
#define wl_condition_broadcast WakeAllConditionVariable
#define wl_condition_wait(condition, mutex) SleepConditionVariableSRW(condition, mutex, INFINITE, 0)

static inline bool wl_condition_wait_for(wl_condition *condition, wl_mutex *mutex, double seconds) {
    return SleepConditionVariableSRW(condition, mutex, wl_milliseconds(seconds), 0);
}

#define wl_thread_self() ((uintptr_t)GetCurrentThreadId())
#define wl_thread_yield SwitchToThread
/* The shortest Sleep lasts a tick of the system's timer, which may be 16 ms. */
static inline void wl_thread_nap(void) {
    for (int64_t end = wl_nanoseconds() + 50000; wl_nanoseconds() < end;) SwitchToThread();
}
#define wl_sleep_a_millisecond() Sleep(1)
#define wl_thread_join(thread) ((void)(thread)) /* It has freed itself, and no fork awaits it. */
#define wl_thread_set_name(name) ((void)(name))

static inline unsigned __stdcall wl_thread_main(void *body) {
    ((wl_procedure)body)();
    return 0;
}

static inline int wl_thread_start(wl_procedure body) {
    uintptr_t thread = _beginthreadex(NULL, 0, wl_thread_main, (void *)body, 0, NULL);
    if (!thread) return errno;
    CloseHandle((HANDLE)thread);
    return 0;
}

static inline void WINAPI wl_key_free(void *memory) {
    free(memory);
}

typedef DWORD wl_key;
#define wl_key_create(key) ((*(key) = FlsAlloc(wl_key_free)) != FLS_OUT_OF_INDEXES)
#define wl_key_get FlsGetValue
#define wl_key_set FlsSetValue

static inline void wl_at_fork(wl_procedure before, wl_procedure in_parent, wl_procedure in_child) {}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef pthread_mutex_t wl_mutex;
#define WL_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define wl_mutex_init(mutex) pthread_mutex_init(mutex, NULL)
#define wl_mutex_destroy pthread_mutex_destroy
#define wl_mutex_lock pthread_mutex_lock
#define wl_mutex_unlock pthread_mutex_unlock

typedef pthread_cond_t wl_condition;
#define wl_condition_signal pthread_cond_signal
#define wl_condition_broadcast pthread_cond_broadcast
#define wl_condition_wait pthread_cond_wait

static inline void wl_condition_init(wl_condition *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static inline bool wl_condition_wait_for(wl_condition *condition, wl_mutex *mutex, double seconds) {
    struct timespec limit = {0};
#ifndef __APPLE__
    clock_gettime(CLOCK_MONOTONIC, &limit);
#endif
    int64_t nanoseconds = limit.tv_nsec + (int64_t)(seconds * 1e9);
    limit.tv_sec += nanoseconds / 1000000000;
    limit.tv_nsec = nanoseconds % 1000000000;
#ifdef __APPLE__
    return !pthread_cond_timedwait_relative_np(condition, mutex, &limit);
#else
    return !pthread_cond_timedwait(condition, mutex, &limit);
#endif
}

#define wl_thread_self() ((uintptr_t)pthread_self())
#define wl_thread_yield sched_yield
#define wl_thread_nap() nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL)
#define wl_sleep_a_millisecond() nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL)
#define wl_thread_join(thread) pthread_join((pthread_t)(thread), NULL)
#ifdef __linux__
#define wl_thread_set_name(name) pthread_setname_np(pthread_self(), name)
#else
#define wl_thread_set_name(name) ((void)(name))
#endif

static inline void *wl_thread_main(void *body) {
    ((wl_procedure)body)();
    return NULL;
}

static inline int wl_thread_start(wl_procedure body) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, wl_thread_main, (void *)body);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

typedef pthread_key_t wl_key;
#define wl_key_create(key) (!pthread_key_create(key, free))
#define wl_key_get pthread_getspecific
#define wl_key_set(key, memory) (!pthread_setspecific(key, memory))

#define wl_at_fork pthread_atfork

#endif

#endif
