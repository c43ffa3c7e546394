/* Checking that a source can be followed, and making and dropping its slot. */
#include "connectors/postgres/log/log.h"

enum { RELEASE_PAUSE = 20 * G_TIME_SPAN_MILLISECOND, MOST_RELEASE_PAUSES = 500 };

static const char OBSTACLES[] =
    "SELECT string_agg(remedy, ' ') FROM (VALUES"
    " (pg_is_in_recovery(), 'The server is a standby; connect to its primary.'),"
    " (current_setting('wal_level') <> 'logical',"
    "  'Run `ALTER SYSTEM SET wal_level = logical;` and restart the server.'),"
    " (NOT EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolreplication OR rolsuper)"
    "   OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),"
    "  format('Run `ALTER ROLE %I REPLICATION;`.', current_user)),"
    " (NOT has_database_privilege(current_database(), 'CREATE')"
    "   AND NOT EXISTS (SELECT FROM pg_publication WHERE pubname = $1),"
    "  format('Run `GRANT CREATE ON DATABASE %I TO %I;`, for the publication.', current_database(), current_user)),"
    " ((SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1) >= current_setting('max_replication_slots')::int,"
    "  format('Run `ALTER SYSTEM SET max_replication_slots = %s;` and restart the server.',"
    "   current_setting('max_replication_slots')::int + 10))"
    ") AS checks (failed, remedy) WHERE failed";

static const char CONDITION[] =
    "SELECT confirmed_flush_lsn - '0/0', wal_status = 'lost' OR plugin IS DISTINCT FROM 'pgoutput',"
    " EXISTS (SELECT FROM pg_publication WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete"
    "  AND pubtruncate AND pubviaroot AND NOT puballtables), pg_current_wal_lsn() - '0/0'"
    " FROM pg_replication_slots WHERE slot_name = $1";

enum { CONFIRMED, INVALID, PUBLISHED, END_OF_LOG };

gboolean slot_check_standbys(Pg *pg, GError **error)
{
    g_autoptr(PGresult) found = pg_query(
        pg,
        "SELECT regexp_split_to_array(lower(current_setting('synchronous_standby_names')), '[\\s,()\"]+')"
        " && ARRAY['*', nullif(lower(current_setting('application_name')), '')]",
        PG_NO_ARGS, error);
    return found && (!pg_flag(found, 0, 0) ||
                     fail_as(error, ERROR_INVALID,
                             "the source's commits could wait for Weir, so its log is not followed."
                             " Name the standbys, and only those, in `synchronous_standby_names`."));
}

gboolean slot_check_source(Pg *pg, const char *name, GError **error)
{
    g_autoptr(PGresult) found = pg_query(pg, OBSTACLES, PG_ARGS(name), error);
    if (found && pg_text(found, 0, 0))
        return fail_as(error, ERROR_INVALID, "the source's log cannot be followed yet. %s",
                       pg_text(found, 0, 0));
    return found && slot_check_standbys(pg, error);
}

/* A slot has one reader, and a frozen one does not let go by itself. */
static gboolean release(Source *source, const char *name, GError **error)
{
    for (guint pauses = 0; pauses < MOST_RELEASE_PAUSES; pauses++) {
        g_autoptr(PGresult) holders = pg_query(
            pg_of(source),
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active",
            PG_ARGS(name), error);
        if (!holders || PQntuples(holders) == 0)
            return holders != NULL;
        if (!host_sleep(host_of(source), RELEASE_PAUSE, error))
            return FALSE;
    }
    return fail_as(error, ERROR_TRANSIENT, "something else keeps reading the replication slot %s", name);
}

gboolean slot_drop(Source *source, const char *name, GError **error)
{
    g_autofree char *publication = sql_format("DROP PUBLICATION IF EXISTS %I", name);
    return release(source, name, error) &&
           pg_run(pg_of(source),
                  "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
                  PG_ARGS(name), error) &&
           pg_script(pg_of(source), publication, error);
}

/* A position is remembered before it is acknowledged, so a slot that is further on was moved by someone else.
 */
static const char *find_loss(const PGresult *slot, const char *server, const LogState *log_state)
{
    if (g_strcmp0(log_state->server, server) != 0)
        return "the source is another server or database, or was restored; drop this slot and its publication where the former one still has them";
    if (PQntuples(slot) == 0)
        return "the replication slot was dropped";
    if (pg_flag(slot, 0, INVALID))
        return "the replication slot was invalidated, as by `max_slot_wal_keep_size`";
    if (pg_int(slot, 0, CONFIRMED) > log_state->position)
        return "the replication slot was recreated or advanced";
    if (pg_int(slot, 0, END_OF_LOG) < log_state->position)
        return "the source was restored";
    return pg_flag(slot, 0, PUBLISHED) ? NULL : "the publication was dropped or altered";
}

/* From version 18, a table's updates fail if its replica identity has a generated column that is left out. */
static char *creation(const Pg *pg, const char *name)
{
    return sql_format("CREATE PUBLICATION %I WITH (publish_via_partition_root = true%s)", name,
                      pg_major(pg) >= 18 ? ", publish_generated_columns = stored" : "");
}

/* The publication must be older than the slot, which reads it as it was at each change. Versions start from
 * the clock in nanoseconds and rise by one a byte, so that those of any later log are higher. */
static gboolean make(Source *source, const char *server, LogState *log_state, GError **error)
{
    g_autofree char *publication = creation(pg_of(source), log_state->name);
    if (!slot_drop(source, log_state->name, error) || !pg_script(pg_of(source), publication, error))
        return FALSE;
    /* It waits for the open transactions as for locks. On a busy server, starting again would meet new ones.
     */
    g_autoptr(PGresult) made = pg_queryf(
        pg_of(source), error,
        "SET LOCAL lock_timeout = 0; SELECT lsn - '0/0' FROM pg_create_logical_replication_slot(%L, 'pgoutput')",
        log_state->name);
    if (!made)
        return FALSE;
    gint64 first_version = MAX(g_get_real_time() * 1000, log_state->version_base + log_state->position + 1);
    log_state->position = pg_int(made, 0, 0);
    log_state->version_base = first_version - log_state->position;
    g_free(log_state->server);
    log_state->server = g_strdup(server);
    return TRUE;
}

gboolean slot_make_usable(Source *source, const char *server, LogState *log_state, const char **loss,
                          GError **error)
{
    *loss = NULL;
    if (!log_state->server)
        return make(source, server, log_state, error);
    g_autoptr(PGresult) slot = release(source, log_state->name, error)
                                   ? pg_query(pg_of(source), CONDITION, PG_ARGS(log_state->name), error)
                                   : NULL;
    *loss = slot ? find_loss(slot, server, log_state) : NULL;
    return slot && (!*loss || make(source, server, log_state, error));
}

gboolean slot_measure(Source *source, const char *name, gint64 *retained, GError **error)
{
    g_autoptr(PGresult) found = pg_query(
        pg_of(source),
        "SELECT (SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name = $1)",
        PG_ARGS(name), error);
    *retained = found ? pg_int(found, 0, 0) : 0;
    return found != NULL;
}
