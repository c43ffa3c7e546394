#include "streams/log/receiver.h"

#include "core/handoff.h"

enum { GATHERING = 100 * G_TIME_SPAN_MILLISECOND };

struct Receiver {
    const LogDriver *driver;
    Log *log;
    Handoff *handoff;
    _Atomic gint64 position; /* to acknowledge; the follower moves it on */
};

/* It goes on acknowledging while its changes wait to be taken, or the source would think it dead. */
static gboolean receive_all(Handoff *handoff, gpointer context, GError **error)
{
    Receiver *receiver = context;
    for (;;) {
        HandoffState state = handoff_wait(handoff, GATHERING);
        if (state == HANDOFF_STOPPED)
            return TRUE;
        if (!receiver->driver->acknowledge(receiver->log, receiver->position, error))
            return FALSE;
        if (state == HANDOFF_WAITING)
            continue;
        LogChanges *changes = receiver->driver->receive(receiver->log, GATHERING, error);
        if (!changes)
            return FALSE;
        handoff_offer(handoff, changes);
    }
}

Receiver *receiver_start(const LogDriver *driver, Log *log, gint64 position)
{
    Receiver *receiver = g_new0(Receiver, 1);
    *receiver = (Receiver){driver, log, .position = position};
    receiver->handoff = handoff_start("receiver", receive_all, receiver, (GDestroyNotify)log_changes_free);
    return receiver;
}

LogChanges *receiver_next(Receiver *receiver, GError **error)
{
    gpointer changes;
    return handoff_take(receiver->handoff, &changes, error) ? changes : NULL;
}

void receiver_acknowledge(Receiver *receiver, gint64 position)
{
    receiver->position = position;
    handoff_wake(receiver->handoff);
}

void receiver_free(Receiver *receiver)
{
    handoff_free(receiver->handoff);
    g_free(receiver);
}
