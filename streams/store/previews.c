#include "streams/store/previews.h"

struct PreviewsLock {
    Pg *pg;
};

gboolean previews_try_lock(Store *store, PreviewsLock **lock, GError **error)
{
    *lock = NULL;
    g_autoptr(Pg) pg = pool_connect(store->state, error);
    if (!pg)
        return FALSE;
    /* The timeout takes the lock from a replica that has frozen. */
    g_autoptr(PGresult) taken = pg_script_query(
        pg, "SET idle_session_timeout = '2min'; SELECT pg_try_advisory_lock(hashtext('weir previews'))",
        error);
    if (taken && pg_flag(taken, 0, 0)) {
        *lock = g_new(PreviewsLock, 1);
        (*lock)->pg = g_steal_pointer(&pg);
    }
    return taken != NULL;
}

void previews_unlock(PreviewsLock *lock)
{
    pg_close(lock->pg);
    g_free(lock);
}

gboolean previews_check_lock(PreviewsLock *lock, GError **error)
{
    return pg_script(lock->pg, "SELECT", error);
}

gboolean previews_load_head(PreviewsLock *lock, HeadOutcome *head, GError **error)
{
    g_autoptr(PGresult) row =
        pg_script_query(lock->pg,
                        "SELECT head_commit, head_commit = applied_commit, jsonb_array_length(problems),"
                        " held_plan->>'id', reported FROM workspace",
                        error);
    if (row)
        *head = (HeadOutcome){g_strdup(pg_text(row, 0, 0)), pg_flag(row, 0, 1), pg_int(row, 0, 2),
                              g_strdup(pg_text(row, 0, 3)), g_strdup(pg_text(row, 0, 4))};
    return row != NULL;
}

void head_outcome_clear(HeadOutcome *head)
{
    g_free(head->commit);
    g_free(head->held_id);
    g_free(head->reported);
}

gboolean previews_save_reported(PreviewsLock *lock, const char *reported, GError **error)
{
    return pg_run(lock->pg, "UPDATE workspace SET reported = $1", PG_ARGS(reported), error);
}

gboolean previews_load(PreviewsLock *lock, const json_t *open, StoredPreviews *previews, GError **error)
{
    g_autofree char *numbers = json_to_text(open);
    g_autoptr(PGresult) row =
        pg_query(lock->pg,
                 "WITH closed AS (DELETE FROM previews WHERE NOT $1::jsonb @> to_jsonb(number))"
                 " SELECT head_commit, md5(concat(streams_version, held, (SELECT string_agg(id || "
                 "facts_version, '' ORDER BY id) FROM connections))),"
                 " (SELECT coalesce(json_object_agg(number, previews), '{}') FROM previews) FROM workspace",
                 PG_ARGS(numbers), error);
    if (row)
        *previews = (StoredPreviews){g_strdup(PQgetvalue(row, 0, 0)), g_strdup(pg_text(row, 0, 1)),
                                     pg_json(row, 0, 2)};
    return row != NULL;
}

void stored_previews_clear(StoredPreviews *previews)
{
    g_free(previews->branch_head);
    g_free(previews->facts_digest);
    json_decref(previews->by_number);
}

StoredPreview stored_preview(const StoredPreviews *previews, gint64 number)
{
    const json_t *row = json_object_get(previews->by_number, PG_INT(number));
    return (StoredPreview){json_text(row, "basis"), json_int(row, "comment"), json_text(row, "digest"),
                           json_text(row, "status")};
}

gboolean preview_save(PreviewsLock *lock, gint64 number, const StoredPreview *preview, GError **error)
{
    return pg_run(
        lock->pg,
        "INSERT INTO previews VALUES ($1, $2, $3, $4, $5) ON CONFLICT (number) DO UPDATE"
        " SET basis = $2, comment = $3, digest = $4, status = $5",
        PG_ARGS(PG_INT(number), preview->basis, PG_INT(preview->comment), preview->digest, preview->statuses),
        error);
}

gboolean preview_forget_statuses(PreviewsLock *lock, gint64 number, GError **error)
{
    return pg_run(lock->pg, "UPDATE previews SET basis = '', status = '' WHERE number = $1",
                  PG_ARGS(PG_INT(number)), error);
}
