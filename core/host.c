#include "core/host.h"

#include <poll.h>

#include "core/error.h"

enum { CHECK_EVERY_MS = 100 };

gboolean host_check(const Host *host, GError **error)
{
    if (host && host->cancelled && host->cancelled(host))
        return fail_as(error, ERROR_CANCELLED, "cancelled");
    return TRUE;
}

void host_report(const Host *host, const char *activity)
{
    if (host && host->report)
        host->report(host, activity);
}

void host_wait_begin(const Host *host, ReasonKind kind, const char *message)
{
    if (host && host->waits)
        host->waits(host, kind, message);
}

void host_wait_end(const Host *host)
{
    host_wait_begin(host, REASON_NONE, NULL);
}

StateCopy host_state_copy(const Host *host)
{
    return host && host->state_copy ? host->state_copy(host) : 0;
}

void host_answered(const Host *host)
{
    if (host && host->answered)
        host->answered(host);
}

void host_spend(const Host *host, double dollars)
{
    if (host && host->spend && dollars > 0)
        host->spend(host, dollars);
}

void host_go_first(const Host *host, gboolean wanted)
{
    if (host && host->go_first)
        host->go_first(host, wanted);
}

gboolean host_sleep(const Host *host, gint64 duration, GError **error)
{
    gint64 end = g_get_monotonic_time() + duration;
    for (gint64 left = duration; left > 0; left = end - g_get_monotonic_time()) {
        if (!host_check(host, error))
            return FALSE;
        g_usleep(MIN(left, CHECK_EVERY_MS * G_TIME_SPAN_MILLISECOND));
    }
    return TRUE;
}

gboolean host_wait_fd(const Host *host, int fd, short events, guint patience, GError **error)
{
    struct pollfd watched = {.fd = fd, .events = events};
    for (guint waited_ms = 0; waited_ms < patience * 1000; waited_ms += CHECK_EVERY_MS) {
        if (poll(&watched, 1, CHECK_EVERY_MS) > 0)
            return TRUE;
        if (!host_check(host, error))
            return FALSE;
    }
    fail_as(error, ERROR_TRANSIENT, "no answer for %u seconds", patience);
    return fail_because(error, REASON_STALLED);
}
