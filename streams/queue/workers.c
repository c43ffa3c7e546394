#include "streams/queue/workers.h"

#include <sodium.h>

#include "core/log.h"
#include "streams/queue/crew.h"
#include "streams/queue/outcome.h"

enum { MOST_RELIEF_WORKERS = 32, LINGER = 2 * G_USEC_PER_SEC, GRACE = 10 * G_USEC_PER_SEC };

static gpointer work(gpointer data);

/* The next four are called with the lock held. */

static void hire(Workers *all, Crew *crew, guint count)
{
    g_ptr_array_set_size(all->retired, 0);
    for (guint i = 0; i < count; i++) {
        Worker *worker = g_new0(Worker, 1);
        *worker = (Worker){.all = all, .crew = crew, .links = links_new(all->store)};
        worker->links->options = all->options.runs;
        g_ptr_array_add(all->workers, worker);
        worker->thread = g_thread_new(crew->kind->name, work, worker);
    }
}

static guint count_workers(const Workers *all, const Crew *crew, WorkerState state)
{
    guint count = 0;
    FOR_EACH(const Worker, worker, all->workers)
        count += worker->crew == crew && worker->state == state;
    return count;
}

static gboolean has_free_seat(const Workers *all, const Crew *crew)
{
    guint seated = count_workers(all, crew, WORKER_SEATED), slow = count_workers(all, crew, WORKER_SLOW);
    return seated < crew->seats && (crew->kind->grows || seated + slow < crew->seats + MOST_RELIEF_WORKERS);
}

static gboolean retire_if_surplus(Worker *worker)
{
    Workers *all = worker->all;
    if (all->stopping || count_workers(all, worker->crew, WORKER_IDLE) <= worker->crew->seats)
        return FALSE;
    g_ptr_array_remove(all->workers, worker);
    g_ptr_array_add(all->retired, worker->thread);
    return TRUE;
}

static void worker_free(Worker *worker)
{
    links_free(worker->links);
    g_free(worker);
}

/* A crew always keeps an idle worker, which can take the seat of any that turns slow. */
static void take_up(Worker *worker, const Job *job)
{
    Workers *all = worker->all;
    Links *links = worker->links;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    worker->fence = job->fence;
    worker->paced_at = g_get_monotonic_time();
    worker->paced_rows = 0;
    if (worker->crew->kind->grows) {
        worker->state = WORKER_SLOW;
        g_cond_broadcast(&worker->crew->called);
    }
    if (!all->stopping && count_workers(all, worker->crew, WORKER_IDLE) == 0)
        hire(all, worker->crew, 1);
    links->effort = (Effort){0};
    links->run_id = job->run_id;
    links->job = job;
    links->is_charged = !job->run_id;
    g_clear_pointer(&links->slug, g_free);
    g_atomic_int_set(&links->stop, all->stopping ? STOP_READING : STOP_NONE);
}

static void leave_seat(Worker *worker)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&worker->all->lock);
    worker->fence = 0;
    worker->state = WORKER_IDLE;
    g_cond_broadcast(&worker->all->idle);
}

static void do_job(Worker *worker, Job *job)
{
    Links *links = worker->links;
    const char *kind = job->kind->name ? job->kind->name : "unknown";
    g_autoptr(GError) failure = NULL;
    g_autoptr(GError) error = NULL;
    gint64 started = g_get_monotonic_time();
    take_up(worker, job);
    g_auto(LogScope) scope = log_scope();
    log_field("run", job->run_id ? json_integer(job->run_id) : NULL);
    watcher_begin_job(worker->all->watcher, links, worker->crew->kind->name, job);
    if (!job->kind->run(links, job, &failure) || job->unfinished)
        links_close(links);
    watcher_end_job(worker->all->watcher, links, job);
    links->job = NULL;
    if (failure && !error_is(failure, ERROR_CANCELLED))
        g_warning("%s: %s%s%s failed: %s", links->slug ? links->slug : job->stream_id, kind,
                  job->run_id ? " of " : "", job->run_id ? job->subject : "", failure->message);
    TryCost cost = {g_get_monotonic_time() - started, g_atomic_int_get(&links->effort.rows) > 0,
                    links_were_metered(links)};
    /* If this fails the lease runs out, and the job is done again. */
    if (!job_put_down(links->store, job, failure, &cost, &error))
        g_warning("cannot record the end of a %s job: %s", kind, error->message);
    if (failure)
        coordinator_wake(worker->all);
}

static Job *claim(const Worker *worker)
{
    const Workers *all = worker->all;
    const CrewKind *crew = worker->crew->kind;
    Claimant claimant = {
        .kinds = JOB_KINDS,
        .crew = crew->name,
        .replica = all->replica,
        .workers = crew->grows ? 0 : worker->crew->seats,
        .per_connection = all->options.per_connection,
        .per_workspace = crew->has_runs ? all->options.per_workspace : 0,
    };
    Job *job = NULL;
    g_autoptr(GError) error = NULL;
    if (!job_claim(all->store, &claimant, &job, &error))
        g_debug("cannot take a job: %s", error->message);
    return job;
}

typedef enum { WAKE_TO_WORK, WAKE_TO_STOP, WAKE_TO_REST } Waking;

/* Waits for a call other than the one it has `seen`, and takes a seat. `rests_at` may be 0 for never. */
static Waking wait_for_work(Worker *worker, guint *seen, gint64 rests_at)
{
    Workers *all = worker->all;
    Crew *crew = worker->crew;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    while (!all->stopping && (crew->calls == *seen || !has_free_seat(all, crew))) {
        if (!rests_at)
            g_cond_wait(&crew->called, &all->lock);
        else if (!g_cond_wait_until(&crew->called, &all->lock, rests_at))
            return WAKE_TO_REST;
    }
    if (all->stopping)
        return WAKE_TO_STOP;
    *seen = crew->calls;
    worker->state = WORKER_SEATED;
    return WAKE_TO_WORK;
}

/* Returns FALSE if the worker is not needed any more, and has been freed. */
static gboolean rest(Worker *worker)
{
    links_close(worker->links);
    g_mutex_lock(&worker->all->lock);
    gboolean retires = retire_if_surplus(worker);
    g_mutex_unlock(&worker->all->lock);
    if (retires)
        worker_free(worker);
    return !retires;
}

/* Connections stay open for a moment after a job, in case more work comes. */
static gpointer work(gpointer data)
{
    Worker *worker = data;
    guint seen = 0; /* the first call comes once the coordinator has announced this replica */
    gint64 rests_at = 0;
    for (Waking waking; (waking = wait_for_work(worker, &seen, rests_at)) != WAKE_TO_STOP;) {
        if (waking == WAKE_TO_REST) {
            if (!rest(worker))
                return NULL;
            rests_at = 0;
            continue;
        }
        g_autoptr(Job) job = claim(worker);
        if (job) {
            do_job(worker, job);
            seen--;
            rests_at = g_get_monotonic_time() + LINGER;
        }
        leave_seat(worker);
    }
    links_close(worker->links);
    return NULL;
}

static void join_thread(gpointer thread)
{
    g_thread_join(thread);
}

Workers *workers_start(Store *store, const WorkerOptions *options)
{
    Workers *all = g_new0(Workers, 1);
    all->store = store;
    all->options = *options;
    all->replica = (gint32)randombytes_uniform(G_MAXINT32) + 1;
    all->watcher = watcher_start(store);
    all->workers = g_ptr_array_new();
    all->retired = g_ptr_array_new_with_free_func(join_thread);
    g_mutex_lock(&all->lock);
    for (guint i = 0; i < CREW_COUNT; i++) {
        const CrewKind *kind = &CREW_KINDS[i];
        all->crews[i] = (Crew){.kind = kind, .seats = kind->workers ? kind->workers : options->readers};
        hire(all, &all->crews[i], all->crews[i].seats);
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
    FOR_EACH(Worker, worker, all->workers)
        worker_free(worker);
    g_ptr_array_unref(all->retired);
    g_ptr_array_unref(all->workers);
    g_free(all);
}
