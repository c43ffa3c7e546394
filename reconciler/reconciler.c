#include "reconciler/internal.h"
#include "streams/store/renewals.h"
#include "streams/store/status.h"

static gboolean is_interrupted(const Host *host)
{
    return g_atomic_int_get(&((Reconciler *)host->context)->interrupted);
}

Reconciler *reconciler_new(Store *store, const ReconcilerOptions *options, GError **error)
{
    g_autoptr(Reconciler) reconciler = g_new0(Reconciler, 1);
    reconciler->store = store;
    reconciler->options = *options;
    reconciler->host = (Host){.cancelled = is_interrupted, .context = reconciler};
    reconciler->files = file_cache_new();
    ReconcilerOptions *own = &reconciler->options;
    own->forge.repository = own->mirror.repository;
    own->forge.host = own->mirror.host = &reconciler->host;
    if (own->forge.kind) {
        own->mirror.forge = reconciler->forge = forge_new(&own->forge, error);
        if (!reconciler->forge)
            return NULL;
    }
    reconciler->mirror = mirror_new(&own->mirror, error);
    return reconciler->mirror ? g_steal_pointer(&reconciler) : NULL;
}

static void erase_old_drafts(Reconciler *reconciler)
{
    if (g_get_monotonic_time() >= reconciler->next_erasing &&
        renewals_erase_old_drafts(reconciler->store, NULL))
        reconciler->next_erasing = g_get_monotonic_time() + G_TIME_SPAN_HOUR;
}

static gint64 apply_round(gpointer context)
{
    Reconciler *reconciler = context;
    g_autoptr(json_t) plan = reconcile(reconciler, NULL, FALSE, NULL);
    if (plan)
        write_back_subscription_ids(reconciler);
    erase_old_drafts(reconciler);
    return reconciler->options.poll;
}

static gint64 preview_round(gpointer context)
{
    Reconciler *reconciler = context;
    g_autoptr(GError) error = NULL;
    gboolean again = FALSE;
    if (!previews_refresh(reconciler, &again, &error) && !error_is(error, ERROR_CANCELLED))
        g_warning("previews are delayed: %s", error->message);
    return again ? MIN(reconciler->options.poll, G_USEC_PER_SEC) : reconciler->options.poll;
}

void reconciler_start(Reconciler *reconciler)
{
    if (reconciler->forge)
        reconciler->previewing = loop_start("previews", preview_round, reconciler);
    reconciler->applying = loop_start("reconciler", apply_round, reconciler);
}

void reconciler_wake(Reconciler *reconciler)
{
    loop_wake(reconciler->applying);
    loop_wake(reconciler->previewing);
}

void reconciler_recheck_problems(Reconciler *reconciler)
{
    g_autoptr(PGresult) any = pool_query(reconciler->store->state,
                                         "SELECT FROM workspace WHERE problems <> '[]'", PG_NO_ARGS, NULL);
    if (any && PQntuples(any) > 0)
        loop_wake(reconciler->applying);
    loop_wake(reconciler->previewing);
}

void reconciler_interrupt(Reconciler *reconciler)
{
    g_atomic_int_set(&reconciler->interrupted, TRUE);
}

void reconciler_free(Reconciler *reconciler)
{
    reconciler_interrupt(reconciler);
    loop_stop(reconciler->applying);
    loop_stop(reconciler->previewing);
    loop_free(reconciler->applying);
    loop_free(reconciler->previewing);
    g_clear_pointer(&reconciler->mirror, mirror_free);
    g_clear_pointer(&reconciler->forge, forge_free);
    g_clear_pointer(&reconciler->streams, g_hash_table_unref);
    file_cache_free(reconciler->files);
    json_decref(reconciler->gates_seen);
    g_free(reconciler->last_complaint);
    g_free(reconciler);
}

json_t *reconciler_apply(Reconciler *reconciler, const char *approval, GError **error)
{
    return reconcile(reconciler, approval, TRUE, error);
}

json_t *reconciler_status(Reconciler *reconciler, GError **error)
{
    g_autoptr(json_t) status =
        pool_json(reconciler->store->state,
                  "SELECT json_build_object('repository', $1::text, 'branch', $2::text, 'forge', $3::text,"
                  " 'appliedCommit', applied_commit, 'headCommit', head_commit, 'fetchedAt', fetched_at,"
                  " 'fetchError', fetch_error, 'problems', problems, 'held', held_plan) FROM workspace",
                  PG_ARGS(mirror_address(reconciler->mirror), reconciler->options.branch,
                          reconciler->options.forge.kind),
                  error);
    json_t *pending = status ? chores_pending(reconciler->store, error) : NULL;
    return pending && json_object_set_new(status, "pending", pending) == 0 ? g_steal_pointer(&status) : NULL;
}

json_t *reconciler_revisions(Reconciler *reconciler, gint64 before, gint64 limit, GError **error)
{
    return pool_rows(reconciler->store->state,
                     "SELECT id, commit, applied_at AS \"appliedAt\", summary, plan FROM revisions"
                     " WHERE id < $1::bigint OR $1::bigint = 0 ORDER BY id DESC LIMIT $2",
                     PG_ARGS(PG_INT(before), PG_INT(limit)), error);
}
