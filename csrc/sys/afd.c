/* The poller of Windows: a request to AFD, the driver beneath Winsock, for each watched socket.
 *
 * A request is answered once, with a packet on the completion port. The next wait sends it again,
 * which makes the poller level-triggered. The kernel writes to a request until its packet has
 * arrived, even after it is cancelled, so only then may it be freed.
 *
 * AFD is not documented. `select` and WSAPoll are built on this same request.
 */
#include "poller.h"

#ifdef _WIN32

#include "threads.h"

#include <winternl.h>

enum {
    AFD_POLL = 0x12024,
    AFD_READABLE = 0x001 | 0x008 | 0x080, /* Data, the peer's end, or a connection to accept. */
    AFD_WRITABLE = 0x004,
    AFD_BROKEN = 0x010 | 0x100, /* A reset, or a connect that failed. */
    AFD_CLOSED = 0x020,

    HANDLE_STEP = 4,        /* Handles are multiples of this. */
    SOCKETS_IN_GROUP = 64,  /* A cancel searches all the requests that share its AFD handle. */
    PACKETS_AT_ONCE = 256,
    MILLISECONDS_TO_CLOSE = 1000,
};

#define BASE_HANDLE_IOCTL 0x48000022
#define POLL_HANDLE_IOCTL 0x4800001D
#define WAS_CANCELLED ((NTSTATUS)0xC0000120)

typedef struct request {
    IO_STATUS_BLOCK outcome; /* First, since a packet has its address. */
    struct {
        LARGE_INTEGER timeout;
        ULONG count, is_exclusive;
        HANDLE socket;
        ULONG events;
        NTSTATUS status;
    } poll;
    struct request *next_answered;
    HANDLE afd;
    SOCKET base; /* The socket itself, beneath any layer that a firewall has added. */
    ULONG wanted;
    int fd;
    bool is_sent;    /* Else it is in the list `answered`. */
    bool is_retired; /* It is no longer its socket's request, and waits only to be freed. */
} request;

typedef struct group {
    HANDLE afd;
    request *requests[SOCKETS_IN_GROUP];
} group;

struct wl_poller {
    wl_poller *next_open;
    HANDLE port;   /* NULL once closed. */
    wl_mutex lock; /* Guards the rest. */
    group **groups;
    size_t group_count;
    request *answered;
    size_t sent;
};

static wl_mutex open_pollers_lock = WL_MUTEX_INIT; /* Taken before any poller's own lock. */
static wl_poller *open_pollers;

static int fail(DWORD code) {
    errno = (int)code;
    return -1;
}

/* The table of requests. */

static request **find_slot(wl_poller *poller, int fd) {
    size_t number = (size_t)fd / HANDLE_STEP, index = number / SOCKETS_IN_GROUP;
    if (index >= poller->group_count || !poller->groups[index]) return NULL;
    return &poller->groups[index]->requests[number % SOCKETS_IN_GROUP];
}

static int open_afd(HANDLE port, HANDLE *afd) {
    static WCHAR path[] = L"\\Device\\Afd\\wakeloop";
    UNICODE_STRING name = {sizeof path - sizeof *path, sizeof path, path};
    OBJECT_ATTRIBUTES attributes = {.Length = sizeof attributes, .ObjectName = &name};
    IO_STATUS_BLOCK outcome;
    NTSTATUS status = NtCreateFile(afd, SYNCHRONIZE, &attributes, &outcome, NULL, 0,
                                   FILE_SHARE_READ | FILE_SHARE_WRITE, FILE_OPEN, 0, NULL, 0);
    if (status < 0) return fail(RtlNtStatusToDosError(status));
    if (CreateIoCompletionPort(*afd, port, 0, 0)) return 0;
    DWORD cause = GetLastError();
    CloseHandle(*afd);
    return fail(cause);
}

/* NULL, with errno set, on failure. */
static group *group_for(wl_poller *poller, int fd) {
    size_t index = (size_t)fd / HANDLE_STEP / SOCKETS_IN_GROUP;
    if (index >= poller->group_count) {
        size_t count = 2 * index + 1;
        group **larger = realloc(poller->groups, count * sizeof *larger);
        if (!larger) return fail(ERROR_NOT_ENOUGH_MEMORY), NULL;
        while (poller->group_count < count) larger[poller->group_count++] = NULL;
        poller->groups = larger;
    }
    if (poller->groups[index]) return poller->groups[index];
    HANDLE afd;
    if (open_afd(poller->port, &afd) < 0) return NULL;
    if (!(poller->groups[index] = calloc(1, sizeof(group)))) {
        CloseHandle(afd);
        return fail(ERROR_NOT_ENOUGH_MEMORY), NULL;
    }
    poller->groups[index]->afd = afd;
    return poller->groups[index];
}

/* Requests. */

static int send_request(wl_poller *poller, request *asking) {
    asking->poll.timeout.QuadPart = MAXLONGLONG;
    asking->poll.count = 1;
    asking->poll.is_exclusive = false;
    asking->poll.socket = (HANDLE)asking->base;
    asking->poll.events = asking->wanted;
    asking->poll.status = 0;
    NTSTATUS status =
        NtDeviceIoControlFile(asking->afd, NULL, NULL, asking, &asking->outcome, AFD_POLL,
                              &asking->poll, sizeof asking->poll, &asking->poll, sizeof asking->poll);
    if (status < 0) return fail(RtlNtStatusToDosError(status));
    asking->is_sent = true; /* A packet comes even if the answer was there at once. */
    poller->sent++;
    return 0;
}

static void cancel_request(request *asking) {
    if (asking && asking->is_sent) CancelIoEx(asking->afd, (OVERLAPPED *)&asking->outcome);
}

static void retire(request **slot) {
    if (!slot || !*slot) return;
    cancel_request(*slot);
    (*slot)->is_retired = true;
    *slot = NULL;
}

static int ask_for_socket(SOCKET layer, DWORD question, SOCKET *answer) {
    DWORD size;
    return WSAIoctl(layer, question, NULL, 0, answer, sizeof *answer, &size, NULL, NULL);
}

static int add_request(wl_poller *poller, int fd, int interest) {
    SOCKET base, next;
    /* Some layers refuse to name the base. They do name the next layer, which is then asked. */
    for (SOCKET layer = fd; ask_for_socket(layer, BASE_HANDLE_IOCTL, &base); layer = next) {
        int cause = WSAGetLastError();
        if (ask_for_socket(layer, POLL_HANDLE_IOCTL, &next) || next == layer) return fail(cause);
    }
    group *shared = group_for(poller, fd);
    if (!shared) return -1;
    request *asking = malloc(sizeof *asking);
    if (!asking) return fail(ERROR_NOT_ENOUGH_MEMORY);
    *asking = (request){.afd = shared->afd, .base = base, .fd = fd};
    asking->wanted = (interest & WL_READABLE ? AFD_READABLE : 0) |
                     (interest & WL_WRITABLE ? AFD_WRITABLE : 0) | AFD_BROKEN | AFD_CLOSED;
    if (send_request(poller, asking) < 0) {
        int cause = errno;
        free(asking);
        return fail(cause);
    }
    *find_slot(poller, fd) = asking;
    return 0;
}

int wl_poller_watch(wl_poller *poller, int fd, int before, int after) {
    if (fd % HANDLE_STEP) return after ? fail(WSAENOTSOCK) : 0;
    wl_mutex_lock(&poller->lock);
    retire(find_slot(poller, fd)); /* The old request may be for an earlier socket. */
    int status = after && poller->port ? add_request(poller, fd, after) : 0;
    wl_mutex_unlock(&poller->lock);
    return status;
}

/* Waiting. */

/* Send the answered requests again. Returns how many sockets were found to have closed. */
static int renew_requests(wl_poller *poller, wl_event *events, int most) {
    int count = 0;
    for (request *asking; count < most && (asking = poller->answered);) {
        poller->answered = asking->next_answered;
        if (!asking->is_retired && send_request(poller, asking) == 0) continue;
        if (!asking->is_retired) {
            events[count++] = (wl_event){asking->fd, WL_READABLE | WL_WRITABLE};
            retire(find_slot(poller, asking->fd));
        }
        free(asking);
    }
    return count;
}

/* Take a request back from the kernel. Returns the AFD events that it brings. */
static ULONG take_answer(wl_poller *poller, request *asking) {
    poller->sent--;
    asking->is_sent = false;
    asking->next_answered = poller->answered;
    poller->answered = asking;
    if (asking->is_retired || asking->outcome.Status == WAS_CANCELLED) return 0;
    ULONG events = asking->poll.count ? asking->poll.events : 0;
    if (asking->outcome.Status < 0) events = AFD_BROKEN;
    if (events & AFD_CLOSED) retire(find_slot(poller, asking->fd));
    return events;
}

/* When two pollers watch one socket, AFD can answer one's request with the other's event. So
 * the others ask again. */
static void pass_on_stray_event(int fd) {
    wl_mutex_lock(&open_pollers_lock);
    for (wl_poller *poller = open_pollers; poller; poller = poller->next_open) {
        wl_mutex_lock(&poller->lock);
        request **slot = find_slot(poller, fd);
        if (slot) cancel_request(*slot);
        wl_mutex_unlock(&poller->lock);
    }
    wl_mutex_unlock(&open_pollers_lock);
}

/* Returns 1 if the packet fills `event`, and else 0. */
static int read_packet(wl_poller *poller, OVERLAPPED_ENTRY *packet, wl_event *event) {
    request *asking = (request *)packet->lpOverlapped;
    if (!asking) return 0; /* The bell. */
    wl_mutex_lock(&poller->lock);
    ULONG events = take_answer(poller, asking);
    wl_mutex_unlock(&poller->lock);
    if (events & ~asking->wanted & (AFD_READABLE | AFD_WRITABLE)) pass_on_stray_event(asking->fd);
    events &= asking->wanted;
    event->fd = asking->fd;
    event->ready = (events & ~AFD_WRITABLE ? WL_READABLE : 0) |
                   (events & ~AFD_READABLE ? WL_WRITABLE : 0);
    return event->ready != 0;
}

int wl_poller_wait(wl_poller *poller, wl_event *events, int most, double seconds) {
    OVERLAPPED_ENTRY packets[PACKETS_AT_ONCE];
    wl_mutex_lock(&poller->lock);
    int count = renew_requests(poller, events, most);
    wl_mutex_unlock(&poller->lock);
    DWORD limit = count ? 0 : wl_milliseconds(seconds);
    /* Rings and retired requests take room too, so go on until the port is empty. */
    for (ULONG room = 0, taken = 0; taken == room && count < most; limit = 0) {
        room = most - count < PACKETS_AT_ONCE ? most - count : PACKETS_AT_ONCE;
        if (!GetQueuedCompletionStatusEx(poller->port, packets, room, &taken, limit, FALSE))
            return count || GetLastError() == WAIT_TIMEOUT ? count : fail(GetLastError());
        for (ULONG index = 0; index < taken; index++)
            count += read_packet(poller, &packets[index], &events[count]);
    }
    return count;
}

/* Opening and closing. */

wl_poller *wl_poller_open(int *bell) {
    HANDLE port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, MAXDWORD);
    if (!port) return fail(GetLastError()), NULL;
    wl_poller *poller = malloc(sizeof *poller);
    if (!poller) {
        CloseHandle(port);
        return fail(ERROR_NOT_ENOUGH_MEMORY), NULL;
    }
    *bell = (int)(intptr_t)port;
    wl_mutex_lock(&open_pollers_lock);
    *poller = (wl_poller){.next_open = open_pollers, .port = port, .lock = WL_MUTEX_INIT};
    open_pollers = poller;
    wl_mutex_unlock(&open_pollers_lock);
    return poller;
}

/* A request whose packet does not come in time is leaked, since the kernel may yet write to it. */
static void free_requests(wl_poller *poller) {
    OVERLAPPED_ENTRY packet;
    ULONG taken;
    for (size_t index = 0; index < poller->group_count; index++)
        for (int place = 0; poller->groups[index] && place < SOCKETS_IN_GROUP; place++)
            retire(&poller->groups[index]->requests[place]);
    while (poller->sent && GetQueuedCompletionStatusEx(poller->port, &packet, 1, &taken,
                                                       MILLISECONDS_TO_CLOSE, FALSE))
        if (packet.lpOverlapped) take_answer(poller, (request *)packet.lpOverlapped);
    for (request *asking; (asking = poller->answered); free(asking))
        poller->answered = asking->next_answered;
}

void wl_poller_close(wl_poller *poller) {
    wl_mutex_lock(&open_pollers_lock);
    wl_poller **link = &open_pollers;
    while (*link != poller) link = &(*link)->next_open;
    *link = poller->next_open;
    wl_mutex_unlock(&open_pollers_lock);

    wl_mutex_lock(&poller->lock);
    free_requests(poller);
    while (poller->group_count) {
        group *shared = poller->groups[--poller->group_count];
        if (shared) CloseHandle(shared->afd);
        free(shared);
    }
    CloseHandle(poller->port);
    poller->port = NULL;
    wl_mutex_unlock(&poller->lock);
}

void wl_poller_free(wl_poller *poller) {
    if (poller) free(poller->groups);
    free(poller);
}

#endif
