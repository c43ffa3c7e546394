#include "connectors/postgres/ranges.h"

#include "connectors/postgres/columns.h"
#include "core/error.h"
#include "core/pg/quote.h"
#include "core/pg/types.h"

enum { FEWEST_RANGES = 8, FIRST_RANGE_ROWS = 2000, USUAL_RANGE_ROWS = 25000 };

typedef struct Ranges Ranges;

typedef struct {
    Ranges *ranges;
    Pg *pg;
    GThread *thread;
    gint64 number; /* of the range in hand */
} RangeConnection;

struct Ranges {
    const RangeRead *read;
    const CopyOut *copy;
    char *key, *columns;
    Host host; /* also cancelled once `stopped` */

    GMutex claiming; /* for these three */
    char *after;
    gint64 claimed;
    gboolean exhausted;

    GMutex lock;
    GCond changed;
    gint64 turn; /* the range whose batches are being sent on */
    gint rows;   /* that make about one batch */
    gint stopped;
    GError *error;
};

static gboolean is_stopped(const Host *host)
{
    Ranges *ranges = host->context;
    return g_atomic_int_get(&ranges->stopped) || !host_check(ranges->copy->host, NULL);
}

static gboolean await_turn(const RangeConnection *connection, GError **error)
{
    Ranges *ranges = connection->ranges;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ranges->lock);
    while (ranges->turn != connection->number && !ranges->stopped)
        g_cond_wait(&ranges->changed, &ranges->lock);
    return !ranges->stopped || fail_as(error, ERROR_CANCELLED, "cancelled");
}

/* A range is kept a little under a batch, so that its connection can read all of it before its turn. */
static gboolean send_in_turn(gpointer context, Batch *batch, GError **error)
{
    const RangeConnection *connection = context;
    const CopyOut *copy = connection->ranges->copy;
    g_autoptr(Batch) taken = batch;
    gint rows = (gint)MAX(0.9 * BATCH_TARGET_BYTES * batch->rows / (double)batch_size(batch), 1);
    g_atomic_int_set(&connection->ranges->rows, copy->batch_rows ? MIN(rows, (gint)copy->batch_rows) : rows);
    return await_turn(connection, error) &&
           copy->sink.emit(copy->sink.context, g_steal_pointer(&taken), error);
}

/* The next range as a condition, or "" after the last. */
static char *claim_range(RangeConnection *connection, GError **error)
{
    Ranges *ranges = connection->ranges;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ranges->claiming);
    if (ranges->exhausted)
        return g_strdup("");
    g_autofree char *sql = sql_format("SELECT %s FROM %s WHERE %s ORDER BY %s OFFSET %d LIMIT 1", ranges->key,
                                      ranges->read->table, ranges->after, ranges->key,
                                      (gint64)g_atomic_int_get(&ranges->rows) - 1);
    g_autoptr(PGresult) last = pg_script_query(connection->pg, sql, error);
    if (!last)
        return NULL;
    connection->number = ranges->claimed++;
    g_autofree char *after = g_steal_pointer(&ranges->after);
    ranges->exhausted = PQntuples(last) == 0;
    if (ranges->exhausted)
        return g_steal_pointer(&after);
    g_autoptr(GString) end = g_string_new(NULL);
    FOR_EACH(const Column, column, ranges->read->order)
        sql_append(end, "%s%L::%s", column_index ? ", " : "", pg_text(last, 0, (int)column_index),
                   pg_type_of(column));
    ranges->after = sql_format("(%s) > (%s)", ranges->key, end->str);
    return sql_format("%s AND (%s) <= (%s)", after, ranges->key, end->str);
}

static gboolean read_ranges(RangeConnection *connection, GError **error)
{
    Ranges *ranges = connection->ranges;
    for (;;) {
        g_autofree char *range = claim_range(connection, error);
        if (!range || !*range)
            return range != NULL;
        g_autofree char *select = sql_format("SELECT %s FROM %s WHERE %s ORDER BY %s", ranges->columns,
                                             ranges->read->table, range, ranges->key);
        CopyOut copy = *ranges->copy;
        copy.select = select;
        copy.is_large = TRUE;
        copy.host = &ranges->host;
        copy.sink = (BatchSink){send_in_turn, connection};
        if (!pg_copy_out(connection->pg, &copy, error) || !await_turn(connection, error))
            return FALSE;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ranges->lock);
        ranges->turn++;
        g_cond_broadcast(&ranges->changed);
    }
}

static gpointer run_connection(gpointer data)
{
    RangeConnection *connection = data;
    Ranges *ranges = connection->ranges;
    g_autoptr(GError) error = NULL;
    if (read_ranges(connection, &error))
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ranges->lock);
    if (!ranges->error)
        ranges->error = g_steal_pointer(&error);
    g_atomic_int_set(&ranges->stopped, TRUE);
    g_cond_broadcast(&ranges->changed);
    return NULL;
}

/* A connection that queued for the lock could be behind someone who waits for this very read. */
static Pg *open_connection(Source *source, const Ranges *ranges, const char *snapshot)
{
    const Entity *entity = ranges->read->request->entity;
    g_autoptr(Pg) pg = postgres_connect((PostgresSource *)source, &ranges->host, NULL);
    g_autofree char *begin = sql_format(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %L; LOCK %I.%I IN ACCESS SHARE MODE NOWAIT;"
        "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0",
        snapshot, entity->schema_name, entity->table_name);
    if (!pg || !pg_script(pg, begin, NULL))
        return NULL;
    pg_share_lookout(pg, pg_of(source));
    return g_steal_pointer(&pg);
}

/* Keys that are scattered over the table, such as UUIDs, take about twice the work to read in order. Where
 * those pages are not in memory either, one sort is better than any number of connections. */
static const char OUTLOOK[] =
    "SELECT pg_export_snapshot(), coalesce((SELECT min(abs(correlation)) < 0.8 FROM pg_stats"
    "  WHERE schemaname = $1 AND tablename = $2 AND attname = $3), false),"
    " (SELECT sum(pg_relation_size(relid)) FROM (SELECT relid FROM pg_partition_tree(id) UNION SELECT id) tree)"
    "  < pg_size_bytes(current_setting('effective_cache_size'))"
    " FROM to_regclass(format('%I.%I', $1::text, $2::text)) id";

enum { SNAPSHOT, SCATTERED, FITS_MEMORY };

static gboolean run_connections(Ranges *ranges, RangeConnection *connections, guint count, GError **error)
{
    for (guint i = 0; i < count; i++)
        connections[i].thread = g_thread_new("range", run_connection, &connections[i]);
    for (guint i = 0; i < count; i++)
        g_thread_join(connections[i].thread);
    return !ranges->error || fail_with(error, &ranges->error);
}

static char *listed(const GPtrArray *columns)
{
    GString *sql = g_string_new(NULL);
    postgres_append_columns(sql, columns);
    return g_string_free(sql, FALSE);
}

static gboolean read_with_connections(Source *source, Ranges *ranges, const char *snapshot, guint wanted,
                                      gboolean *done, GError **error)
{
    g_autofree RangeConnection *connections = g_new0(RangeConnection, wanted);
    guint count = 0;
    lookout_go_first(pg_lookout(pg_of(source)));
    while (count < wanted && (connections[count].pg = open_connection(source, ranges, snapshot)))
        connections[count++].ranges = ranges;
    ranges->key = listed(ranges->read->order);
    ranges->columns = listed(ranges->copy->schema->columns);
    ranges->after = g_strdup(ranges->read->after ? ranges->read->after : "true");
    *done = count > 1;
    gboolean ok = !*done || run_connections(ranges, connections, count, error);
    for (guint i = 0; i < count; i++)
        pg_close(connections[i].pg);
    g_free(ranges->key);
    g_free(ranges->columns);
    g_free(ranges->after);
    return ok;
}

gboolean ranges_read(Source *source, const RangeRead *read, const CopyOut *copy, gboolean *done,
                     GError **error)
{
    const Entity *entity = read->request->entity;
    *done = FALSE;
    if (!read->request->connections ||
        entity->estimated_rows <
            (gint64)FEWEST_RANGES * (copy->batch_rows ? copy->batch_rows : USUAL_RANGE_ROWS))
        return TRUE;
    const Column *first = read->order->pdata[0];
    g_autoptr(PGresult) outlook = pg_query(
        pg_of(source), OUTLOOK, PG_ARGS(entity->schema_name, entity->table_name, first->name), error);
    if (!outlook)
        return FALSE;
    gboolean scattered = pg_flag(outlook, 0, SCATTERED);
    guint wanted = read->request->connections + scattered;
    if (wanted < 2 || (scattered && !pg_flag(outlook, 0, FITS_MEMORY)))
        return TRUE;
    Ranges ranges = {read, copy,
                     .rows =
                         copy->batch_rows ? (gint)MIN(copy->batch_rows, FIRST_RANGE_ROWS) : FIRST_RANGE_ROWS};
    ranges.host = (Host){.cancelled = is_stopped, .context = &ranges};
    return read_with_connections(source, &ranges, pg_text(outlook, 0, SNAPSHOT), wanted, done, error);
}
