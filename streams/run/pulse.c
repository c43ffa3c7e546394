#include "streams/run/pulse.h"

struct Pulse {
    GMutex lock;
    Wait waits[SIDE_COUNT];
};

Pulse *pulse_new(void)
{
    return g_new0(Pulse, 1);
}

void pulse_free(Pulse *pulse)
{
    pulse_reset(pulse);
    g_mutex_clear(&pulse->lock);
    g_free(pulse);
}

void pulse_reset(Pulse *pulse)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    for (Side side = 0; side < SIDE_COUNT; side++)
        wait_clear(&pulse->waits[side]);
}

void pulse_set_wait(Pulse *pulse, Side side, ReasonKind kind, const char *message)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    Wait *wait = &pulse->waits[side];
    gint64 since = wait->kind ? wait->since : g_get_monotonic_time();
    wait_clear(wait);
    if (kind)
        *wait = (Wait){kind, g_strdup(message), since};
}

Wait pulse_read(Pulse *pulse)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    Wait longest = {0};
    for (Side side = 0; side < SIDE_COUNT; side++)
        if (pulse->waits[side].kind && (!longest.kind || pulse->waits[side].since < longest.since))
            longest = pulse->waits[side];
    longest.message = g_strdup(longest.message);
    return longest;
}
