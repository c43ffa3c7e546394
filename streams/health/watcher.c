#include "streams/health/watcher.h"

enum {
    LOOK_EVERY = G_USEC_PER_SEC,
    SHORTEST_WAIT = G_USEC_PER_SEC, /* that is worth storing */
};

/* A job in hand. */
typedef struct {
    gint64 id, fence;
    Wait stored;
} Watched;

struct Watcher {
    Store *store;
    GThread *thread;
    GMutex lock; /* for the rest. It is never held during a call to the state database */
    GCond woken;
    gboolean stopping;
    GHashTable *jobs; /* each Watched, by its worker's Pulse */
};

static void watched_free(gpointer data)
{
    Watched *job = data;
    wait_clear(&job->stored);
    g_free(job);
}

static Watched *watched_new(gint64 id, gint64 fence, const Wait *wait)
{
    Watched *job = g_new(Watched, 1);
    *job = (Watched){id, fence, {wait->kind, g_strdup(wait->message), wait->since}};
    return job;
}

static gboolean is_same_wait(const Wait *one, const Wait *other)
{
    return one->kind == other->kind && one->since == other->since &&
           g_strcmp0(one->message, other->message) == 0;
}

/* Copies of the jobs whose wait has begun, changed or ended; with `all`, of every job. */
static GPtrArray *take_changed_waits(Watcher *watcher, gboolean all)
{
    GPtrArray *changed = g_ptr_array_new_with_free_func(watched_free);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watcher->lock);
    GHashTableIter jobs;
    g_hash_table_iter_init(&jobs, watcher->jobs);
    for (gpointer pulse, value; g_hash_table_iter_next(&jobs, &pulse, &value);) {
        Watched *job = value;
        Wait wait = pulse_read(pulse);
        if (g_get_monotonic_time() - wait.since < SHORTEST_WAIT)
            wait_clear(&wait);
        if (all || !is_same_wait(&wait, &job->stored))
            g_ptr_array_add(changed, watched_new(job->id, job->fence, &wait));
        wait_clear(&job->stored);
        job->stored = wait;
    }
    return changed;
}

static gboolean store_waits(Watcher *watcher, gboolean all, GError **error)
{
    g_autoptr(GPtrArray) changed = take_changed_waits(watcher, all);
    FOR_EACH(const Watched, job, changed)
        if (!wait_save(watcher->store, job->id, job->fence, &job->stored, error))
            return FALSE;
    return TRUE;
}

/* Returns FALSE when it is time to stop. */
static gboolean rest(Watcher *watcher)
{
    gint64 until = g_get_monotonic_time() + LOOK_EVERY;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watcher->lock);
    while (!watcher->stopping && g_cond_wait_until(&watcher->woken, &watcher->lock, until))
        ;
    return !watcher->stopping;
}

static gpointer watch(gpointer data)
{
    Watcher *watcher = data;
    gboolean ok = TRUE;
    while (rest(watcher)) {
        g_autoptr(GError) error = NULL;
        ok = store_waits(watcher, !ok, &error);
        if (!ok)
            g_debug("cannot watch the streams' health: %s", error->message);
    }
    return NULL;
}

Watcher *watcher_start(Store *store)
{
    Watcher *watcher = g_new0(Watcher, 1);
    watcher->store = store;
    watcher->jobs = g_hash_table_new_full(NULL, NULL, NULL, watched_free);
    watcher->thread = g_thread_new("watcher", watch, watcher);
    return watcher;
}

void watcher_stop(Watcher *watcher)
{
    g_mutex_lock(&watcher->lock);
    watcher->stopping = TRUE;
    g_cond_signal(&watcher->woken);
    g_mutex_unlock(&watcher->lock);
    g_thread_join(watcher->thread);
    g_hash_table_unref(watcher->jobs);
    g_free(watcher);
}

void watcher_begin_job(Watcher *watcher, Links *links, const Job *job)
{
    pulse_reset(links->pulse);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watcher->lock);
    g_hash_table_insert(watcher->jobs, links->pulse, watched_new(job->id, job->fence, &(Wait){0}));
}

void watcher_end_job(Watcher *watcher, const Links *links)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watcher->lock);
    g_hash_table_remove(watcher->jobs, links->pulse);
}
