#include "core/handoff.h"

#include "core/error.h"

struct Handoff {
    Producer produce;
    gpointer context;
    GDestroyNotify free_item;
    GThread *thread;

    GMutex lock; /* for what follows */
    GCond changed;
    gpointer offered;
    gboolean ended, stopped;
    GError *error;
};

static gpointer run_producer(gpointer data)
{
    Handoff *handoff = data;
    GError *error = NULL;
    handoff->produce(handoff, handoff->context, &error);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handoff->lock);
    handoff->ended = TRUE;
    handoff->error = error;
    g_cond_broadcast(&handoff->changed);
    return NULL;
}

Handoff *handoff_start(const char *thread_name, Producer produce, gpointer context, GDestroyNotify free_item)
{
    Handoff *handoff = g_new0(Handoff, 1);
    *handoff = (Handoff){.produce = produce, .context = context, .free_item = free_item};
    handoff->thread = g_thread_new(thread_name, run_producer, handoff);
    return handoff;
}

gboolean handoff_take(Handoff *handoff, gpointer *item, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handoff->lock);
    while (!handoff->offered && !handoff->ended)
        g_cond_wait(&handoff->changed, &handoff->lock);
    *item = g_steal_pointer(&handoff->offered);
    g_cond_broadcast(&handoff->changed);
    if (!*item && handoff->error)
        return fail_with(error, &handoff->error);
    return TRUE;
}

gboolean handoff_is_ready(Handoff *handoff, gint64 patience)
{
    gint64 until = g_get_monotonic_time() + patience;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handoff->lock);
    while (!handoff->offered && !handoff->ended)
        if (!g_cond_wait_until(&handoff->changed, &handoff->lock, until))
            return FALSE;
    return TRUE;
}

void handoff_wake(Handoff *handoff)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handoff->lock);
    g_cond_broadcast(&handoff->changed);
}

void handoff_free(Handoff *handoff)
{
    g_mutex_lock(&handoff->lock);
    handoff->stopped = TRUE;
    g_cond_broadcast(&handoff->changed);
    g_mutex_unlock(&handoff->lock);
    g_thread_join(handoff->thread);
    if (handoff->offered)
        handoff->free_item(handoff->offered);
    g_clear_error(&handoff->error);
    g_free(handoff);
}

void handoff_offer(Handoff *handoff, gpointer item)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handoff->lock);
    if (handoff->stopped) {
        handoff->free_item(item);
        return;
    }
    handoff->offered = item;
    g_cond_broadcast(&handoff->changed);
}

HandoffState handoff_wait(Handoff *handoff, gint64 patience)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handoff->lock);
    if (handoff->offered && !handoff->stopped)
        g_cond_wait_until(&handoff->changed, &handoff->lock, g_get_monotonic_time() + patience);
    if (handoff->stopped)
        return HANDOFF_STOPPED;
    return handoff->offered ? HANDOFF_WAITING : HANDOFF_TAKEN;
}
