/* What the kernel tells a process about itself. Where it does not tell, each answer is zero. */
#ifndef WL_INTROSPECTION_H
#define WL_INTROSPECTION_H

#include <stdbool.h>

#ifdef __linux__

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* Copy from memory that another thread may unmap. A plain read could then crash. */
static inline bool wl_read_safely(void *to, void *from, size_t size) {
    struct iovec local = {to, size}, remote = {from, size};
    return syscall(SYS_process_vm_readv, getpid(), &local, 1UL, &remote, 1UL, 0UL) == (long)size;
}

static inline int wl_this_threads_cpu_clock(void) {
    clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
    pthread_getcpuclockid(pthread_self(), &clock);
    return clock;
}

static inline double wl_cpu_seconds(int clock) {
    struct timespec spent = {0};
    clock_gettime(clock, &spent);
    return spent.tv_sec + spent.tv_nsec / 1e9;
}

#define wl_process_cpu_seconds() wl_cpu_seconds(CLOCK_PROCESS_CPUTIME_ID)
#define wl_thread_is_listed(native_id) (syscall(SYS_tgkill, getpid(), native_id, 0) == 0)

#else
static inline bool wl_read_safely(void *to, void *from, size_t size) { return false; }
#define wl_this_threads_cpu_clock() 0
#define wl_cpu_seconds(clock) 0
#define wl_process_cpu_seconds() 0
#define wl_thread_is_listed(native_id) false
#endif

#ifdef _WIN32
#define wl_count_descriptors() 0
#else

#include <dirent.h>
#include <errno.h>

/* -1 if the process has none left to count with. */
static inline long wl_count_descriptors(void) {
    DIR *listing = opendir("/dev/fd");
    if (!listing) return errno == EMFILE ? -1 : 0;
    long count = 0;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.') count++;
    closedir(listing);
    return count - 1; /* Without the listing's own. */
}

#endif
#endif
