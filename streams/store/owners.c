#include "streams/store/owners.h"

#include "core/members.h"
#include "streams/store/jobs.h"

gboolean store_learn_copy(Store *store, Pg *pg, GError **error)
{
    g_autoptr(PGresult) row = pg_query(
        pg,
        "WITH here AS (SELECT coalesce($1, concat_ws('/', to_instant(pg_postmaster_start_time()), oid,"
        "  'installation'::regclass::oid)) AS home FROM pg_database WHERE datname = current_database())"
        " UPDATE installation i SET home = here.home,"
        "  copy = CASE WHEN i.home = here.home OR copy = $2 THEN copy ELSE $3 END FROM here RETURNING id, copy",
        PG_ARGS(store->home, PG_INT(store->copy), PG_INT(g_get_real_time())), error);
    if (!row)
        return FALSE;
    store->installation = pg_int(row, 0, 0);
    store->copy = pg_int(row, 0, 1);
    return TRUE;
}

void reach_set(Reach *reach, const char *connection_id, gint64 revision, const char *database)
{
    member_set_text(&reach->connection_id, connection_id);
    member_set_text(&reach->database, database);
    member_set_json(&reach->landmarks, NULL);
    reach->revision = revision;
}

void reach_clear(Reach *reach)
{
    reach_set(reach, NULL, 0, NULL);
}

json_t *landmarks_load(Store *store, const Reach *reach, GError **error)
{
    return pool_json(
        store->state,
        "SELECT landmarks FROM landmarks WHERE connection_id = $1 AND database = coalesce($2, '') AND revision = $3",
        PG_ARGS(reach->connection_id, reach->database, PG_INT(reach->revision)), error);
}

gboolean landmarks_save(Store *store, const Reach *reach, const json_t *landmarks, GError **error)
{
    g_autofree char *text = json_to_text(landmarks);
    return pool_run(store->state,
                    "WITH changed AS (UPDATE connections SET facts_version = facts_version + 1"
                    "  WHERE id = $1 AND revision = $3 RETURNING id)"
                    " INSERT INTO landmarks SELECT id, coalesce($2, ''), $3, $4 FROM changed"
                    " ON CONFLICT (connection_id, database) DO UPDATE SET revision = $3, landmarks = $4",
                    PG_ARGS(reach->connection_id, reach->database, PG_INT(reach->revision), text), error);
}

json_t *landmarks_of_connection(Store *store, const char *connection_id, GError **error)
{
    return pool_json(
        store->state,
        "SELECT coalesce(json_object_agg(database, landmarks), '{}') FROM landmarks"
        " WHERE connection_id = $1 AND revision = (SELECT revision FROM connections WHERE id = $1)",
        PG_ARGS(connection_id), error);
}

json_t *takeover_candidates(Store *store, GError **error)
{
    return pool_rows(
        store->state,
        "SELECT id, slug, to_instant(now()) AS now FROM streams WHERE removed_at IS NULL ORDER BY source_id, slug",
        PG_NO_ARGS, error);
}

/* Work in hand has not seen the takeover, so it starts again. That takes a statement of its own, to find
 * every job that was claimed before the entities' change was committed. */
gboolean takeover_save(Store *store, const char *stream_id, const json_t *source, GError **error)
{
    g_autofree char *text = json_to_text(source);
    return pool_run(store->state, "UPDATE streams SET taken_over_at = now() WHERE id = $1",
                    PG_ARGS(stream_id), error) &&
           pool_run(store->state, "UPDATE entities SET takeover = $2 WHERE stream_id = $1 AND NOT retired",
                    PG_ARGS(stream_id, text), error) &&
           pool_run(store->state, "WITH chosen AS (SELECT $1::text)," RELEASE_JOBS, PG_ARGS(stream_id),
                    error) &&
           pool_run(store->state,
                    "UPDATE jobs SET run_at = least(run_at, now()) WHERE stream_id = $1 AND replica IS NULL"
                    " RETURNING pg_notify('weir', crew)",
                    PG_ARGS(stream_id), error);
}

/* A job that is older than the takeover may have gone by an earlier one. */
gboolean takeover_use_up(Store *store, const char *stream_id, const char *entity, gint64 fence,
                         GError **error)
{
    return pool_run(store->state,
                    "UPDATE entities SET takeover = NULL WHERE stream_id = $1 AND name = $2"
                    " AND $3 >= (SELECT to_instant(taken_over_at) FROM streams WHERE id = $1)",
                    PG_ARGS(stream_id, entity, PG_INT(fence)), error);
}

gboolean streams_follow_read_only(Store *store, const char *connection_id, const char *name,
                                  gboolean read_only, GError **error)
{
    if (!read_only)
        return pool_run(store->state,
                        "DELETE FROM conditions WHERE topic = '" READ_ONLY_TOPIC "'"
                        " AND stream_id IN (SELECT id FROM streams WHERE destination_id = $1)",
                        PG_ARGS(connection_id), error);
    g_autofree char *message = g_strdup_printf(READ_ONLY_MESSAGE, name);
    return pool_run(store->state,
                    "WITH chosen AS (SELECT id FROM streams WHERE destination_id = $1),"
                    " noted AS (INSERT INTO conditions (stream_id, topic, reason, message)"
                    "  SELECT id, '" READ_ONLY_TOPIC
                    "', $2, $3 FROM chosen ON CONFLICT DO NOTHING)," RELEASE_JOBS,
                    PG_ARGS(connection_id, reason_name(REASON_READ_ONLY), message), error);
}
