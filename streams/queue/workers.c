#include "streams/queue/workers.h"

#include <sodium.h>

#include "streams/log/logs.h"
#include "streams/queue/crew.h"
#include "streams/queue/outcome.h"
#include "streams/run/jobs.h"
#include "streams/teardown/teardown.h"
#include "streams/webhooks/drain.h"
#include "streams/webhooks/subscriptions.h"

enum { EVENT_WORKERS = 2, CHORE_WORKERS = 2, LINGER = 2 * G_USEC_PER_SEC, GRACE = 10 * G_USEC_PER_SEC };

static const struct {
    const char *kind;
    gboolean (*run)(Links *links, Job *job, GError **error);
} HANDLERS[] = {
    {"poll", run_read},           {"backfill", run_read},
    {"verify", run_verify},       {"repair", run_verify},
    {"start", run_dispatch},      {"poll-due", run_dispatch},
    {"resync-due", run_dispatch}, {"events", run_drain},
    {"subscribe", run_subscribe}, {"forget", run_forget},
    {"teardown", run_teardown},   {"follow", run_follow},
    {"unfollow", run_unfollow},   {"measure-log", run_measure_log},
};

static gboolean handle(Links *links, Job *job, GError **error)
{
    for (guint i = 0; i < G_N_ELEMENTS(HANDLERS); i++)
        if (g_str_equal(HANDLERS[i].kind, job->kind))
            return HANDLERS[i].run(links, job, error);
    return fail_as(error, ERROR_TRANSIENT, "this version of Weir knows no %s job", job->kind);
}

static gpointer work(gpointer data);

/* With the lock held. */
static void hire(Workers *all, Crew *crew, guint count)
{
    for (guint i = 0; i < count; i++) {
        Worker *worker = g_new0(Worker, 1);
        *worker = (Worker){.all = all, .crew = crew, .links = links_new(all->store)};
        worker->links->options = all->options.runs;
        g_ptr_array_add(all->workers, worker);
        worker->thread = g_thread_new(crew->name, work, worker);
    }
}

static gboolean has_idle_worker(const Workers *all, const Crew *crew)
{
    FOR_EACH(const Worker, worker, all->workers)
        if (worker->crew == crew && !worker->fence)
            return TRUE;
    return FALSE;
}

static void set_fence(Worker *worker, gint64 fence)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&worker->all->lock);
    worker->fence = fence;
    if (worker->crew->grows && !worker->all->stopping && !has_idle_worker(worker->all, worker->crew))
        hire(worker->all, worker->crew, 1);
    g_atomic_int_set(&worker->links->stop, worker->all->stopping ? STOP_READING : STOP_NONE);
    g_cond_broadcast(&worker->all->idle);
}

static void do_job(Worker *worker, Job *job)
{
    Links *links = worker->links;
    g_autoptr(GError) failure = NULL;
    g_autoptr(GError) error = NULL;
    set_fence(worker, job->fence);
    links->run_id = job->run_id;
    g_clear_pointer(&links->slug, g_free);
    watcher_begin_job(worker->all->watcher, links, job);
    if (!handle(links, job, &failure) || job->unfinished)
        links_close(links);
    watcher_end_job(worker->all->watcher, links);
    if (failure && !error_is(failure, ERROR_CANCELLED))
        g_warning("%s: %s%s%s failed: %s", links->slug ? links->slug : job->stream_id, job->kind,
                  job->run_id ? " of " : "", job->run_id ? job->subject : "", failure->message);
    /* If this fails the lease runs out, and the job is done again. */
    if (!job_put_down(links->store, job, failure, &error))
        g_warning("cannot record the end of a %s job: %s", job->kind, error->message);
    set_fence(worker, 0);
    if (failure)
        coordinator_wake(worker->all);
}

/* Returns FALSE when it is time to stop. Connections stay open for a moment, in case more work comes. */
static gboolean wait_for_work(Worker *worker, guint seen)
{
    Workers *all = worker->all;
    gint64 linger_until = g_get_monotonic_time() + LINGER;
    g_mutex_lock(&all->lock);
    while (!all->stopping && worker->crew->calls == seen) {
        if (!linger_until) {
            g_cond_wait(&worker->crew->called, &all->lock);
        } else if (!g_cond_wait_until(&worker->crew->called, &all->lock, linger_until)) {
            g_mutex_unlock(&all->lock);
            links_close(worker->links);
            linger_until = 0;
            g_mutex_lock(&all->lock);
        }
    }
    gboolean go_on = !all->stopping;
    g_mutex_unlock(&all->lock);
    return go_on;
}

static gpointer work(gpointer data)
{
    Worker *worker = data;
    Workers *all = worker->all;
    /* The first call comes once the coordinator has announced this replica. */
    for (guint seen = 0; wait_for_work(worker, seen);) {
        guint calls = g_atomic_int_get(&worker->crew->calls);
        g_autoptr(Job) job = NULL;
        g_autoptr(GError) error = NULL;
        if (!job_claim(all->store, worker->crew->name, all->replica, all->options.per_connection, &job,
                       &error))
            g_debug("cannot take a job: %s", error->message);
        if (job)
            do_job(worker, job);
        seen = job ? calls - 1 : calls;
    }
    links_close(worker->links);
    return NULL;
}

Workers *workers_start(Store *store, const WorkerOptions *options)
{
    Workers *all = g_new0(Workers, 1);
    all->store = store;
    all->options = *options;
    all->replica = (gint32)randombytes_uniform(G_MAXINT32) + 1;
    all->watcher = watcher_start(store);
    all->workers = g_ptr_array_new();
    const char *const names[] = {"reads", "events", "chores", "logs"};
    const guint sizes[] = {options->readers, EVENT_WORKERS, CHORE_WORKERS, 1};
    g_mutex_lock(&all->lock);
    for (guint i = 0; i < G_N_ELEMENTS(all->crews); i++) {
        all->crews[i] = (Crew){.name = names[i], .grows = g_str_equal(names[i], "logs")};
        hire(all, &all->crews[i], sizes[i]);
    }
    g_mutex_unlock(&all->lock);
    coordinator_start(all);
    return all;
}

static gboolean stop_busy_workers(const Workers *all, StopRequest stop)
{
    gboolean busy = FALSE;
    FOR_EACH(Worker, worker, all->workers) {
        busy |= worker->fence != 0;
        if (g_atomic_int_get(&worker->links->stop) < (gint)stop)
            g_atomic_int_set(&worker->links->stop, stop);
    }
    return busy;
}

void workers_stop(Workers *all)
{
    gint64 deadline = g_get_monotonic_time() + GRACE;
    g_mutex_lock(&all->lock);
    all->stopping = TRUE;
    for (guint i = 0; i < G_N_ELEMENTS(all->crews); i++)
        g_cond_broadcast(&all->crews[i].called);
    while (stop_busy_workers(all, STOP_READING) && g_cond_wait_until(&all->idle, &all->lock, deadline))
        ;
    stop_busy_workers(all, STOP_NOW);
    g_mutex_unlock(&all->lock);
    FOR_EACH(Worker, worker, all->workers)
        g_thread_join(worker->thread);
    coordinator_stop(all);
    watcher_stop(all->watcher);
    FOR_EACH(Worker, worker, all->workers) {
        links_free(worker->links);
        g_free(worker);
    }
    g_ptr_array_unref(all->workers);
    g_free(all);
}
