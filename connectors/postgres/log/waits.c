/* Reads and the log meet without a gap because of two waits. A change is written only once a read would see
 * it, so a read holds all that was written before it began. And a read sends no row until every change
 * that it sees has been written, so no change that arrives later is older than its rows. */
#include "connectors/postgres/log/log.h"

enum {
    PAUSE = 10 * G_TIME_SPAN_MILLISECOND,
    FLUSHED_WITHIN = G_USEC_PER_SEC, /* an asynchronous commit is, by default; other records need not be */
    LONGEST_STANDSTILL = 30 * G_USEC_PER_SEC,
    LONGEST_WITH_LOCK = 10 * G_USEC_PER_SEC,
};

/* A commit reaches the log before it shows, by as long as a synchronous standby takes. */
static gboolean is_any_hidden(const PGresult *snapshot, const GArray *transactions)
{
    guint32 next = (guint32)pg_int(snapshot, 0, 0);
    g_autoptr(GHashTable) running = g_hash_table_new(NULL, NULL);
    for (int row = 0; row < PQntuples(snapshot); row++)
        g_hash_table_add(running, GUINT_TO_POINTER((guint32)pg_int(snapshot, row, 1)));
    for (guint i = 0; i < transactions->len; i++) {
        guint32 id = g_array_index(transactions, guint32, i);
        if ((gint32)(id - next) >= 0 || g_hash_table_contains(running, GUINT_TO_POINTER(id)))
            return TRUE;
    }
    return FALSE;
}

gboolean log_await_visible(Source *source, const LogChanges *changes, GError **error)
{
    while (changes->transactions->len > 0) {
        g_autoptr(PGresult) snapshot = pg_query_prepared(
            pg_of(source),
            "SELECT pg_snapshot_xmax(s), running FROM pg_current_snapshot() s LEFT JOIN pg_snapshot_xip(s) running ON true",
            PG_NO_ARGS, error);
        if (!snapshot || !is_any_hidden(snapshot, changes->transactions))
            return snapshot != NULL;
        if (!needs_check_standbys(pg_of(source), error) || !host_sleep(host_of(source), PAUSE, error))
            return FALSE;
    }
    return TRUE;
}

static const char POSITIONS[] =
    "SELECT pg_current_wal_insert_lsn() - '0/0', pg_current_wal_flush_lsn() - '0/0'";

enum { INSERTED, FLUSHED };

/* While it holds a lock on a table, others may be queueing behind it, and the log's reader among them. */
static gboolean await_written(Source *source, const LogProgress *progress, gboolean holds_lock,
                              gint64 *position, GError **error)
{
    gint64 started = g_get_monotonic_time(), moved = started, goal = G_MAXINT64;
    for (*position = 0;;) {
        gint64 now = g_get_monotonic_time(), before = *position;
        g_autoptr(PGresult) row = pg_query_prepared(pg_of(source), POSITIONS, PG_NO_ARGS, error);
        if (!row || !progress->get(progress->context, position, error))
            return FALSE;
        goal = MIN(goal, pg_int(row, 0, now - started > FLUSHED_WITHIN ? FLUSHED : INSERTED));
        moved = *position > before ? now : moved;
        if (*position >= goal)
            return TRUE;
        if (holds_lock ? now - started > LONGEST_WITH_LOCK + progress->slowness
                       : now - moved > LONGEST_STANDSTILL + progress->slowness)
            return fail_as(error, ERROR_TRANSIENT,
                           "waiting for the stream to catch up with the source's log");
        if (!host_sleep(host_of(source), PAUSE, error))
            return FALSE;
    }
}

gboolean log_end(Source *source, gint64 *position, GError **error)
{
    g_autoptr(PGresult) row = pg_query_prepared(pg_of(source), POSITIONS, PG_NO_ARGS, error);
    *position = row ? pg_int(row, 0, FLUSHED) : 0;
    return row != NULL;
}

gboolean log_catch_up(Source *source, const LogProgress *progress, gint64 *position, GError **error)
{
    return await_written(source, progress, FALSE, position, error);
}

/* The lock comes before the snapshot, which would see a table as empty after a rewrite that it waited for. */
gboolean log_begin_read(Source *source, const ReadRequest *request, GError **error)
{
    g_autofree char *begin = sql_format(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK TABLE %I.%I IN ACCESS SHARE MODE; SELECT",
        request->entity->schema_name, request->entity->table_name);
    return pg_script(pg_of(source), begin, error) &&
           await_written(source, request->log, TRUE, &(gint64){0}, error);
}
