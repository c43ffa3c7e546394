/* Making and changing Weir's own publication, without holding up the source's writers. */
#include "connectors/postgres/log/log.h"

static const char LOOK[] =
    "SELECT oid, pubinsert AND pubupdate AND pubdelete AND pubtruncate, NOT (pubupdate OR pubdelete OR pubtruncate),"
    " pubviaroot, NOT puballtables%s, has_database_privilege(current_database(), 'CREATE') AND NOT EXISTS ("
    "  SELECT FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid WHERE prpubid = p.oid AND NOT pg_has_role(relowner, 'USAGE'))"
    " FROM pg_publication p WHERE pubname = $1";

gboolean publication_look(Pg *pg, const char *name, Publication *found, GError **error)
{
    g_autofree char *sql = sql_format(
        LOOK, pg_major(pg) >= 15 ? " AND p.oid NOT IN (SELECT pnpubid FROM pg_publication_namespace)" : "");
    g_autoptr(PGresult) row = pg_query(pg, sql, PG_ARGS(name), error);
    *found = (Publication){0};
    if (PQntuples(row) > 0)
        *found = (Publication){pg_int(row, 0, 0),  pg_flag(row, 0, 1), pg_flag(row, 0, 2),
                               pg_flag(row, 0, 3), pg_flag(row, 0, 4), pg_flag(row, 0, 5)};
    return row != NULL;
}

gboolean publication_is_as_made(const Publication *publication)
{
    return publication->carries_all_changes && publication->via_root && publication->lists_tables;
}

#define OPTIONS EVERY_CHANGE ", " VIA_ROOT

/* From version 18, a table's updates fail if its replica identity has a generated column that is left out. */
const char *publication_options(const Pg *pg)
{
    return pg_major(pg) >= 18 ? OPTIONS ", publish_generated_columns = stored" : OPTIONS;
}

/* With no writer in the middle of a transaction, each change is either in the log or seen by the next read.
 */
char *publication_addition(const char *name, const char *relation)
{
    return sql_format("LOCK TABLE %s IN SHARE MODE; ALTER PUBLICATION %I ADD TABLE %s;", relation, name,
                      relation);
}

/* Leaves *done FALSE if a table is too busy. Writers may be queueing behind the lock that this waits for. */
static gboolean try_briefly(Pg *pg, const char *wait, const char *statements, gboolean *done, GError **error)
{
    g_autoptr(GError) failure = NULL;
    *done = pg_runf(pg, NULL, &failure, "SET LOCAL lock_timeout = %L; %s", wait, statements);
    return *done || (g_str_equal(pg_error_state(pg), "55P03") && pg_is_idle(pg)) ||
           fail_with(error, &failure);
}

/* The follower and the warden may both set out to do this, so one may find it done. */
static gboolean try_removing(Pg *pg, const char *name, const char *relation, gboolean *done, GError **error)
{
    g_autofree char *removal = sql_format("ALTER PUBLICATION %I DROP TABLE ONLY %s", name, relation);
    g_autoptr(GError) failure = NULL;
    if (try_briefly(pg, "200ms", removal, done, &failure))
        return TRUE;
    *done = g_str_equal(pg_error_state(pg), "42704") && pg_is_idle(pg);
    return *done || fail_with(error, &failure);
}

/* Whether someone's lock keeps the table from being written, whatever its publication does. */
static gboolean is_closed_to_writers(Pg *pg, const char *relation, gboolean *closed, GError **error)
{
    g_autoptr(PGresult) locks = pg_query(
        pg,
        "SELECT FROM pg_locks JOIN pg_database d ON d.oid = database JOIN pg_class c ON c.oid = relation"
        " WHERE datname = current_database() AND " FULL_NAME(
            "c") " = $1 AND granted"
                 " AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')",
        PG_ARGS(relation), error);
    *closed = PQntuples(locks) > 0;
    return locks != NULL;
}

/* Taking a table out needs a lock that CREATE INDEX CONCURRENTLY and VACUUM hold, for hours maybe, while the
 * application goes on writing. Carrying only inserts needs none, and lets the updates through. But it loses
 * those of every table, so it is the last resort. The follower then finds its log unusable, and makes
 * another. */
gboolean publication_protect(Source *source, const char *name, gboolean *acted, GError **error)
{
    Pg *pg = pg_of(source);
    g_autoptr(json_t) harmed = tables_without_identity(pg, name, FALSE, error);
    *acted = FALSE;
    FOR_EACH_JSON(relation, harmed) {
        gboolean removed, closed = FALSE;
        if (!try_removing(pg, name, json_string_value(relation), &removed, error) ||
            (!removed && !is_closed_to_writers(pg, json_string_value(relation), &closed, error)))
            return FALSE;
        *acted |= !closed;
        if (!removed && !closed)
            return pg_runf(pg, NULL, error, "ALTER PUBLICATION %I SET (publish = 'insert')", name);
    }
    return harmed != NULL;
}

/* A standby has its primary's. */
gboolean publication_drop(Pg *pg, const char *name, GError **error)
{
    g_autoptr(PGresult) found =
        pg_query(pg, "SELECT FROM pg_publication WHERE pubname = $1 AND NOT pg_is_in_recovery()",
                 PG_ARGS(name), error);
    return found &&
           (PQntuples(found) == 0 || pg_runf(pg, NULL, error, "DROP PUBLICATION IF EXISTS %I", name));
}

static gboolean make_anew(Pg *pg, const char *name, GError **error)
{
    return pg_runf(pg, NULL, error, "DROP PUBLICATION IF EXISTS %I; CREATE PUBLICATION %I WITH (%s)", name,
                   name, publication_options(pg));
}

/* One that is there is kept if it can be, since someone else may have had to publish its tables. Dropping it
 * is the one way to be rid of a table without that table's lock. */
gboolean publication_prepare(Pg *pg, const char *name, GError **error)
{
    Publication found;
    if (!publication_look(pg, name, &found, error))
        return FALSE;
    if (!found.id || !found.lists_tables)
        return make_anew(pg, name, error);
    if (publication_is_as_made(&found))
        return TRUE;
    g_autoptr(json_t) unfit = tables_without_identity(pg, name, TRUE, error);
    FOR_EACH_JSON(relation, unfit) {
        gboolean removed;
        if (!try_removing(pg, name, json_string_value(relation), &removed, error))
            return FALSE;
        if (!removed)
            return found.may_be_remade
                       ? make_anew(pg, name, error)
                       : fail_as(error, ERROR_BLOCKED,
                                 "%s has no replica identity, and a lock keeps it in the publication;"
                                 " the log goes on once either is mended",
                                 json_string_value(relation));
    }
    return unfit && pg_runf(pg, NULL, error, "ALTER PUBLICATION %I SET (%s)", name, publication_options(pg));
}

static gboolean is_well_carried(const PGresult *rows, int row)
{
    return pg_flag(rows, row, AT_CARRIED) && !pg_flag(rows, row, AT_FILTERED) &&
           !pg_text(rows, row, AT_OBSTACLE);
}

static gboolean remove_others(Pg *pg, const char *name, const PGresult *rows, GError **error)
{
    g_autoptr(json_t) kept = json_array();
    for (int row = 0; row < PQntuples(rows); row++)
        if (is_well_carried(rows, row))
            json_array_append_new(kept, json_string(pg_text(rows, row, AT_RELATION)));
    g_autofree char *text = json_to_text(kept);
    g_autoptr(PGresult) others = pg_query(
        pg,
        "SELECT " FULL_NAME(
            "c") " FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid"
                 " JOIN pg_class c ON c.oid = prrelid WHERE pubname = $1 EXCEPT SELECT json_array_elements_text($2)",
        PG_ARGS(name, text), error);
    for (int row = 0; others && row < PQntuples(others); row++)
        if (!try_removing(pg, name, pg_text(others, row, 0), &(gboolean){0}, error))
            return FALSE;
    return others != NULL;
}

/* A table that is too busy is left for the next time. */
gboolean publication_mend(Pg *pg, const LogState *log_state, const GPtrArray *tables, GError **error)
{
    g_autoptr(PGresult) rows = tables_look(pg, log_state, tables, error);
    if (!rows || !remove_others(pg, log_state->name, rows, error))
        return FALSE;
    for (int row = 0; row < PQntuples(rows); row++) {
        if (pg_flag(rows, row, AT_CARRIED) || pg_text(rows, row, AT_OBSTACLE) ||
            !pg_flag(rows, row, AT_OWNED))
            continue;
        g_autofree char *statements = publication_addition(log_state->name, pg_text(rows, row, AT_RELATION));
        if (!try_briefly(pg, "500ms", statements, &(gboolean){0}, error))
            return FALSE;
    }
    return TRUE;
}
