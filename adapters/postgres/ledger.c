/* _weir_tables: for each table of a schema, who writes it, its fences, checkpoints and column names. */
#include "adapters/postgres/writer.h"
#include "core/digest.h"

static const char MAKE_LEDGER[] =
    "CREATE TABLE IF NOT EXISTS %s ("
    " table_name text PRIMARY KEY, stream_id text, entity text,"
    " identity text, keeps_history boolean NOT NULL DEFAULT false, shape bigint NOT NULL DEFAULT 0,"
    " names json NOT NULL DEFAULT '{}', fields json NOT NULL DEFAULT '[]',"
    " read_fence bigint NOT NULL DEFAULT 0, read_checkpoint json,"
    " event_fence bigint NOT NULL DEFAULT 0, event_checkpoint json,"
    " load_started_at timestamptz, staged_rows bigint NOT NULL DEFAULT 0, last_snapshot bigint,"
    " filled_from bigint, filled_until bigint);"
    "CREATE TABLE IF NOT EXISTS %s ("
    " table_name text, digest text, key text, record json NOT NULL, reason text NOT NULL,"
    " first_seen_at timestamptz NOT NULL DEFAULT now(),"
    " last_seen_at timestamptz NOT NULL DEFAULT clock_timestamp(),"
    " PRIMARY KEY (table_name, digest))";

enum { ROW_RECORD, ROW_IDENTITY };

#define STATE_TIMED_OUT "57014"

/* What each write checks, and what attaching does. */
#define HELD_KEYS "stream_id, entity, identity, read_fence, event_fence, shape, load_started_at"
#define CLAIM_KEYS HELD_KEYS ", keeps_history, staged_rows, read_checkpoint, event_checkpoint"

/* A session's name while it holds the lock, less its fence. Successors find it by this. */
static char *session_name(const PgWriter *writer, Lane lane)
{
    g_autofree char *owner = g_strconcat(writer->target.stream_id, writer->table, NULL);
    g_autofree char *hash = digest_hex(owner, 16);
    return g_strdup_printf("weir %s %s ", hash, lane_name(lane));
}

/* Changes when the table is dropped, truncated or restored, or loses a column. */
static char *identity_of(const PgWriter *writer)
{
    return sql_format("(SELECT concat(id::oid, '/', pg_relation_filenode(id), '/',"
                      " (SELECT count(*) FROM pg_attribute WHERE attrelid = id AND attisdropped))"
                      " FROM to_regclass(%L) id)",
                      writer->table);
}

/* A frozen worker keeps its locks whatever the timeouts say. */
static gboolean stop_predecessors(const PgWriter *writer, GError **error)
{
    g_autofree char *name = session_name(writer, writer->target.lane);
    return writer_run(
        writer, NULL, error,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
        " AND usename = session_user"
        " AND substring(application_name FROM '^' || %L || '(\\d{1,18})$')::bigint < %d",
        name, writer->target.fence);
}

char *ledger_opening(const PgWriter *writer, const char *settings)
{
    g_autofree char *name = session_name(writer, writer->target.lane);
    return sql_format("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL application_name = '%s%d'; %s", name,
                      writer->target.fence, settings);
}

/* A frozen worker may have no successor, as when its run was cancelled or its source is down. */
static gboolean stop_abandoned(const PgWriter *writer, Lane lane, GError **error)
{
    const Host *host = writer->host;
    g_autofree char *name = session_name(writer, lane);
    g_autoptr(PGresult) fences = writer_query(
        writer, error,
        "SELECT pg_stat_clear_snapshot(); SELECT DISTINCT fence FROM pg_stat_activity,"
        " substring(application_name FROM '^' || %L || '(\\d{1,18})$') fence WHERE fence IS NOT NULL",
        name);
    for (int row = 0; fences && row < PQntuples(fences); row++) {
        gint64 fence = pg_int(fences, row, 0);
        if (host && host->still_holds && !host->still_holds(host, writer->target.stream_id, fence) &&
            !writer_run(
                writer, NULL, error,
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
                " AND usename = session_user AND application_name = '%s%d'",
                name, fence))
            return FALSE;
    }
    return fences != NULL;
}

/* Waits in spells, and between them looks at who is in the way. The transaction may already hold rows. */
static gboolean await_row(const PgWriter *writer, const char *add, GError **error)
{
    for (;;) {
        g_autoptr(GError) failure = NULL;
        if (writer_run(writer, NULL, &failure,
                       "SAVEPOINT waiting; SET LOCAL statement_timeout = '2s'; %s"
                       "SELECT FROM %s WHERE table_name = %L FOR UPDATE;"
                       "SET LOCAL statement_timeout = 0; RELEASE waiting",
                       add, writer->ledger, writer->target.table))
            return TRUE;
        if (PQtransactionStatus(pg_raw(writer->pg)) != PQTRANS_INERROR ||
            g_strcmp0(pg_error_state(writer->pg), STATE_TIMED_OUT) != 0)
            return fail_with(error, &failure);
        if (!pg_script(writer->pg, "ROLLBACK TO waiting; RELEASE waiting", error) ||
            !stop_abandoned(writer, LANE_READS, error) || !stop_abandoned(writer, LANE_EVENTS, error))
            return FALSE;
    }
}

static PGresult *try_row(const PgWriter *writer, const char *first, const char *keys, GError **error)
{
    g_autofree char *identity = identity_of(writer);
    return writer_query(
        writer, error,
        "%s SELECT to_json(held), %s FROM (SELECT %s FROM %s WHERE table_name = %L FOR UPDATE SKIP LOCKED) held",
        first, identity, keys, writer->ledger, writer->target.table);
}

/* Starts a transaction. Gives those keys of the record, and the table's identity now; no row if there is
 * none, even after the statement `add`. */
static PGresult *lock_row(const PgWriter *writer, const char *settings, const char *add, const char *keys,
                          GError **error)
{
    g_autofree char *opening = ledger_opening(writer, settings);
    g_autoptr(PGresult) row = try_row(writer, opening, keys, error);
    if (!row || PQntuples(row) > 0)
        return g_steal_pointer(&row);
    return await_row(writer, add, error) ? try_row(writer, "", keys, error) : NULL;
}

static json_t *record_of(const PGresult *row)
{
    return PQntuples(row) ? pg_json(row, 0, ROW_RECORD) : json_object();
}

/* ", key = value" for each of the record's changes, which it also applies to the writer's copy. */
static GString *assignments(PgWriter *writer, json_t *changes)
{
    GString *sql = g_string_new(NULL);
    const char *key;
    json_t *value;
    json_object_foreach(changes, key, value) {
        g_autofree char *text = json_is_string(value) || json_is_null(value)
                                    ? g_strdup(json_string_value(value))
                                    : json_to_text(value);
        sql_append(sql, ", %I = %L", key, text);
    }
    json_object_update(writer->record, changes);
    return sql;
}

static void take_names(PgWriter *writer)
{
    g_clear_pointer(&writer->fields, schema_unref);
    writer->names = json_object_get(writer->record, "names");
    writer->base.stored.fields = writer->fields = schema_from_json(json_object_get(writer->record, "fields"));
}

gboolean ledger_store(PgWriter *writer, json_t *changes, GError **error)
{
    g_autoptr(GString) sql = assignments(writer, changes);
    if (json_object_get(changes, "names"))
        take_names(writer);
    json_decref(changes);
    return sql->len == 0 || writer_run(writer, NULL, error, "UPDATE %s SET %s WHERE table_name = %L",
                                       writer->ledger, sql->str + 1, writer->target.table);
}

static gboolean read_names(PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) row = writer_query(
        writer, error,
        "SELECT to_json(named) FROM (SELECT names, fields, shape FROM %s WHERE table_name = %L) named",
        writer->ledger, writer->target.table);
    if (!row)
        return FALSE;
    json_object_update_new(writer->record, record_of(row));
    g_clear_pointer(&writer->schema, schema_unref);
    take_names(writer);
    return TRUE;
}

/* A typo in a flow must not be able to overwrite a table of someone else's. */
static gboolean inspect_table(PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) table = writer_query(
        writer, error,
        "SELECT relkind IN ('r', 'p'), EXISTS (SELECT FROM pg_attribute WHERE attrelid = pg_class.oid"
        " AND attname IN ('" COLUMN_SYNCED_AT "', '_syncedAt')) FROM pg_class WHERE oid = to_regclass(%L)",
        writer->table);
    writer->base.stored.empty = TRUE;
    if (!table || PQntuples(table) == 0)
        return table != NULL;
    if (!pg_flag(table, 0, 0))
        return fail_as(error, ERROR_INVALID, "%s.%s exists and is not a table; choose another name",
                       writer->target.schema, writer->target.table);
    g_autoptr(PGresult) any = writer_query(writer, error, "SELECT FROM %s LIMIT 1", writer->table);
    if (!any)
        return FALSE;
    writer->base.stored.empty = PQntuples(any) == 0;
    g_autofree char *remedy =
        sql_format("run: ALTER TABLE %s ADD " COLUMN_SYNCED_AT " timestamptz", writer->table);
    return writer->base.stored.empty || pg_flag(table, 0, 1) ||
           fail_foreign_table(&writer->target, remedy, error);
}

static gboolean make_ledger(PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) found = writer_query(
        writer, error,
        "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = %L), to_regclass(%L) IS NOT NULL"
        " AND to_regclass(%L) IS NOT NULL",
        writer->target.schema, writer->ledger, writer->rejects);
    if (!found || pg_flag(found, 0, 1))
        return found != NULL;
    /* A refused table's schema is left just as it was. */
    if (!inspect_table(writer, error))
        return FALSE;
    g_autofree char *schema = pg_flag(found, 0, 0)
                                  ? g_strdup("")
                                  : sql_format("CREATE SCHEMA IF NOT EXISTS %I;", writer->target.schema);
    g_autofree char *tables = sql_format(MAKE_LEDGER, writer->ledger, writer->rejects);
    /* Only locking a relation makes the session forget that there was no such schema. */
    return writer_run(writer, NULL, error,
                      "SELECT pg_advisory_xact_lock(hashtext(%L)); SELECT FROM pg_namespace LIMIT 0; %s %s",
                      writer->ledger, schema, tables);
}

/* An unlogged stage is emptied by a crash of the server. */
static gboolean check_stage(PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) found =
        writer_query(writer, error, "SELECT to_regclass(%L) IS NOT NULL, to_regclass(%L) IS NOT NULL",
                     writer->stage, writer->seen);
    gboolean exists = found && pg_flag(found, 0, 0);
    writer->base.stored.can_resume = !exists && writer->staged_rows == 0 && !writer->base.stored.empty;
    if (!exists)
        return found != NULL;
    writer->has_seen = pg_flag(found, 0, 1);
    g_autoptr(PGresult) count = writer_query(
        writer, error,
        writer->has_seen ? "SELECT (SELECT count(*) FROM %s) + count(*) FROM %s" : "SELECT count(*) FROM %s",
        writer->stage, writer->seen);
    writer->base.stored.can_resume = count && pg_int(count, 0, 0) == writer->staged_rows;
    return count != NULL;
}

static gboolean take_over(PgWriter *writer, const char *identity, GError **error)
{
    const Target *target = &writer->target;
    Stored *stored = &writer->base.stored;
    if ((!record_is_ours(writer->record, target) && stored->empty && !versions_drop(writer, error)) ||
        !ledger_store(writer, record_claim(writer->record, target, identity, stored->empty), error))
        return FALSE;
    stored->checkpoint = writer->checkpoint = json_incref(record_checkpoint(writer->record, target->lane));
    writer->kept_history = json_flag(writer->record, "keeps_history");
    writer->staged_rows = json_int(writer->record, "staged_rows");
    return target->lane != LANE_READS || check_stage(writer, error);
}

gboolean ledger_attach(PgWriter *writer, GError **error)
{
    if (!make_ledger(writer, error) || !stop_predecessors(writer, error))
        return FALSE;
    g_autofree char *add = sql_format("INSERT INTO %s (table_name) VALUES (%L) ON CONFLICT DO NOTHING;",
                                      writer->ledger, writer->target.table);
    g_autoptr(PGresult) row = lock_row(writer, NO_WAIT, add, CLAIM_KEYS, error);
    writer->record = row ? record_of(row) : NULL;
    return row && record_check_claim(writer->record, &writer->target, writer->host, error) &&
           inspect_table(writer, error) && take_over(writer, pg_text(row, 0, ROW_IDENTITY), error) &&
           read_names(writer, error) && pg_end(writer->pg, TRUE, error);
}

gboolean ledger_begin(PgWriter *writer, const char *settings, GError **error)
{
    g_autoptr(PGresult) row = lock_row(writer, settings, "", HELD_KEYS, error);
    g_autoptr(json_t) held = row ? record_of(row) : NULL;
    if (!row || !record_check_held(held, &writer->target,
                                   PQntuples(row) ? pg_text(row, 0, ROW_IDENTITY) : NULL, error))
        return FALSE;
    writer->read_is_open = json_text(held, "load_started_at") != NULL;
    return json_int(held, "shape") == json_int(writer->record, "shape") || read_names(writer, error);
}

gboolean ledger_commit(PgWriter *writer, const json_t *checkpoint, GError **error)
{
    g_autoptr(json_t) changes = record_progress(&writer->target, writer->load, checkpoint);
    if (writer->target.lane == LANE_READS)
        json_object_set_new(changes, "staged_rows", json_integer(writer->staged_rows));
    g_autoptr(GString) sql = assignments(writer, changes);
    g_autofree char *identity = identity_of(writer);
    return writer_run(writer, NULL, error, "UPDATE %s SET identity = %s%s WHERE table_name = %L; COMMIT",
                      writer->ledger, identity, sql->str, writer->target.table);
}

gboolean ledger_forget(PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) found =
        writer_query(writer, error, "SELECT to_regclass(%L) IS NOT NULL", writer->ledger);
    if (!found || !pg_flag(found, 0, 0))
        return found != NULL;
    g_autoptr(PGresult) row =
        stop_predecessors(writer, error) ? lock_row(writer, "", "", HELD_KEYS, error) : NULL;
    if (!row)
        return FALSE;
    writer->record = record_of(row);
    g_autoptr(json_t) changes = record_release(writer->record, &writer->target);
    return json_object_size(changes) == 0 ||
           (ledger_store(writer, json_incref(changes), error) && table_drop_stage(writer, error) &&
            pg_end(writer->pg, TRUE, error));
}
