#include "streams/run/pulse.h"

enum { LONG_SILENCE = 15 * G_USEC_PER_SEC };

/* Times are by the monotonic clock. */
struct Pulse {
    GMutex lock;
    Wait waits[SIDE_COUNT];
    gboolean excused[SIDE_COUNT];
    Side side;
    gint64 started, last_beat;
    gint64 allowed; /* for the present silence */
    gint64 longest_silence;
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
    for (Side side = 0; side < SIDE_COUNT; side++) {
        wait_clear(&pulse->waits[side]);
        pulse->excused[side] = FALSE;
    }
    pulse->side = SIDE_SOURCE;
    pulse->started = pulse->last_beat = g_get_monotonic_time();
    pulse->allowed = pulse->longest_silence = 0;
}

/* With the lock held. A wait that was explained is no measure of how long a silence may be. */
static void end_silence(Pulse *pulse)
{
    gint64 now = g_get_monotonic_time();
    if (!pulse->excused[pulse->side] && !pulse->waits[pulse->side].kind)
        pulse->longest_silence = MAX(pulse->longest_silence, now - pulse->last_beat);
    pulse->last_beat = now;
}

void pulse_beat(Pulse *pulse, Side side)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    end_silence(pulse);
    pulse->side = side;
    pulse->allowed = 0;
}

void pulse_hear(Pulse *pulse, Side side)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    if (side == pulse->side)
        end_silence(pulse);
}

void pulse_allow_for_all(Pulse *pulse)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    pulse->allowed = 2 * (pulse->last_beat - pulse->started);
}

void pulse_excuse(Pulse *pulse, Side side, gboolean excused)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    if (side == pulse->side)
        end_silence(pulse);
    pulse->excused[side] = excused;
}

void pulse_set_wait(Pulse *pulse, Side side, ReasonKind kind, const char *message)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    Wait *wait = &pulse->waits[side];
    gint64 since = wait->kind ? wait->since : g_get_monotonic_time();
    if (!kind && side == pulse->side)
        end_silence(pulse);
    wait_clear(wait);
    if (kind)
        *wait = (Wait){kind, g_strdup(message), since, .allowed = 0};
}

/* With the lock held. */
static Wait silence(const Pulse *pulse)
{
    static const char *const MESSAGES[] = {[SIDE_SOURCE] = "the source has stopped answering",
                                           [SIDE_DESTINATION] = "the destination has stopped answering"};
    if (pulse->excused[pulse->side] || g_get_monotonic_time() - pulse->last_beat < LONG_SILENCE)
        return (Wait){0};
    return (Wait){REASON_STALLED, g_strdup(MESSAGES[pulse->side]), pulse->last_beat,
                  MAX(pulse->allowed, 2 * pulse->longest_silence) / G_USEC_PER_SEC};
}

Wait pulse_read(Pulse *pulse)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    Wait oldest = {0};
    for (Side side = 0; side < SIDE_COUNT; side++)
        if (pulse->waits[side].kind && (!oldest.kind || pulse->waits[side].since < oldest.since))
            oldest = pulse->waits[side];
    return oldest.kind ? wait_copy(&oldest) : silence(pulse);
}

guint pulse_longest_silence(Pulse *pulse)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pulse->lock);
    return pulse->longest_silence >= LONG_SILENCE ? pulse->longest_silence / G_USEC_PER_SEC : 0;
}
