#include "streams/health/watcher.h"

#include "streams/health/announce.h"
#include "streams/store/runs.h"

enum {
    LOOK_EVERY = G_USEC_PER_SEC,
    SHORTEST_WAIT = G_USEC_PER_SEC, /* that is worth storing */
    /* Judging takes longer when thousands of streams are unwell, and is then done less often. */
    JUDGE_EVERY = 2 * G_USEC_PER_SEC,
    JUDGE_AT_LEAST_EVERY = 10 * G_USEC_PER_SEC,
    REST_FOR_EACH_UNIT_OF_WORK = 50,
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
    GHashTable *jobs;   /* each Watched, by its worker's Pulse */
    GHashTable *takers; /* the names of the crews that have taken a job since that was last stored */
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
    *job = (Watched){id, fence, wait_copy(wait)};
    return job;
}

static gboolean is_same_wait(const Wait *one, const Wait *other)
{
    return one->kind == other->kind && one->since == other->since && one->allowed == other->allowed &&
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

static gboolean store_takings(Watcher *watcher, GError **error)
{
    g_mutex_lock(&watcher->lock);
    g_autoptr(GList) crews = g_hash_table_get_keys(watcher->takers);
    g_hash_table_remove_all(watcher->takers);
    g_mutex_unlock(&watcher->lock);
    for (const GList *crew = crews; crew; crew = crew->next)
        if (!taking_save(watcher->store, crew->data, error))
            return FALSE;
    return TRUE;
}

static gboolean judge_if_due(Watcher *watcher, gint64 *due, GError **error)
{
    gint64 started = g_get_monotonic_time();
    if (started < *due)
        return TRUE;
    gboolean ok = store_takings(watcher, error) && health_announce(watcher->store, error);
    gint64 took = g_get_monotonic_time() - started;
    *due = started + CLAMP(took * REST_FOR_EACH_UNIT_OF_WORK, JUDGE_EVERY, JUDGE_AT_LEAST_EVERY);
    return ok;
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

/* It looks once more as it stops, for what `weir serve --once` has changed. */
static gpointer watch(gpointer data)
{
    Watcher *watcher = data;
    gint64 judging_due = 0;
    for (gboolean ok = TRUE, goes_on = TRUE; goes_on;) {
        g_autoptr(GError) error = NULL;
        goes_on = rest(watcher);
        if (!goes_on && ok)
            judging_due = 0;
        ok = store_waits(watcher, !ok, &error) && judge_if_due(watcher, &judging_due, &error);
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
    watcher->takers = g_hash_table_new(g_str_hash, g_str_equal);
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
    g_hash_table_unref(watcher->takers);
    g_free(watcher);
}

void watcher_begin_job(Watcher *watcher, Links *links, const char *crew, const Job *job)
{
    pulse_reset(links->pulse);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watcher->lock);
    g_hash_table_insert(watcher->jobs, links->pulse, watched_new(job->id, job->fence, &(Wait){0}));
    g_hash_table_add(watcher->takers, (gpointer)crew);
}

void watcher_end_job(Watcher *watcher, const Links *links, const Job *job)
{
    guint silence = pulse_longest_silence(links->pulse);
    if (job->run_id && silence)
        run_save_silence(watcher->store, job->run_id, silence);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watcher->lock);
    g_hash_table_remove(watcher->jobs, links->pulse);
}
