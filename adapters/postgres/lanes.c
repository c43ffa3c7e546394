/* Loads several batches at once, each in a transaction of its own on another connection. They are committed
 * in order, each with its checkpoint and under the fence, so a crash leaves what it would have left without
 * them. */
#include "adapters/postgres/writer.h"
#include "core/schema/rounds.h"

enum {
    BATCHES_BEFORE_LANES = 2, /* a small table is not worth the connections */
    HEAVY_ROW_BYTES = 1024,
};

typedef struct {
    Pg *pg;
    GThread *thread;
    Batch *batch;
    json_t *checkpoint;
    char *begin, *target;
    GError *error;
} Loading;

static gpointer load(gpointer data)
{
    Loading *loading = data;
    g_autoptr(GPtrArray) rounds = batch_one_round(loading->batch);
    const GArray *rows = rounds->pdata[0];
    if (pg_script(loading->pg, loading->begin, &loading->error))
        pg_copy_in(loading->pg, loading->target,
                   &(RowSet){loading->batch, (const guint *)(gconstpointer)rows->data, rows->len, FALSE},
                   &loading->error);
    return NULL;
}

static void loading_free(Loading *loading)
{
    if (loading->thread)
        g_thread_join(loading->thread);
    g_clear_pointer(&loading->pg, pg_close);
    batch_free(loading->batch);
    json_decref(loading->checkpoint);
    g_free(loading->begin);
    g_free(loading->target);
    g_clear_error(&loading->error);
    g_free(loading);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loading, loading_free)

static gboolean commit_loaded(PgWriter *writer, const Loading *loading, Tally *tally, GError **error)
{
    Pg *own = writer->pg;
    writer->pg = loading->pg;
    *(writer->load->staged ? &writer->staged_rows : &tally->written) += loading->batch->rows;
    gboolean ok = ledger_begin(writer, "", error) && ledger_commit(writer, loading->checkpoint, error);
    writer->pg = own;
    return ok;
}

/* A batch with a row that the server refuses takes the usual way, which picks that row out. */
static gboolean commit_oldest(PgWriter *writer, Tally *tally, GError **error)
{
    g_autoptr(Loading) loading = g_queue_pop_head(&writer->loading);
    g_thread_join(g_steal_pointer(&loading->thread));
    if (loading->error && !error_is(loading->error, ERROR_DATA))
        return fail_with(error, &loading->error);
    gboolean ok = loading->error
                      ? pg_script(loading->pg, "ROLLBACK", error) &&
                            write_and_commit(writer, loading->batch, loading->checkpoint, tally, error)
                      : commit_loaded(writer, loading, tally, error);
    if (ok)
        g_queue_push_tail(&writer->idle_lanes, g_steal_pointer(&loading->pg));
    return ok;
}

gboolean lanes_flush(PgWriter *writer, Tally *tally, GError **error)
{
    while (writer->loading.length > 0)
        if (!commit_oldest(writer, tally, error))
            return FALSE;
    return TRUE;
}

void lanes_close(PgWriter *writer)
{
    g_queue_clear_full(&writer->loading, (GDestroyNotify)loading_free);
    g_queue_clear_full(&writer->idle_lanes, (GDestroyNotify)pg_close);
}

/* Heavy rows take about twice as long to load as to read. */
static guint lanes_for(const PgWriter *writer, const Batch *batch)
{
    return MAX(writer->target.lanes, batch->bytes->len > (gsize)batch->rows * HEAVY_ROW_BYTES ? 2 : 1);
}

/* Under a unique index or a trigger, an earlier batch could wait for a later one, which waits for its commit.
 */
static gboolean open_lanes(PgWriter *writer, const char *relation, guint count, GError **error)
{
    g_autoptr(PGresult) plain = writer_query(
        writer, error,
        "SELECT FROM pg_class WHERE oid = %L::regclass AND relkind = 'r' AND NOT relhasindex AND NOT relhastriggers",
        relation);
    while (plain && PQntuples(plain) > 0 && writer->idle_lanes.length < count) {
        Pg *pg = destination_connect(writer->destination, NULL);
        if (!pg)
            break;
        g_queue_push_tail(&writer->idle_lanes, pg);
    }
    return plain != NULL;
}

/* Only a database's rows come quickly enough that a transaction can stay open until the next ones do. */
static gboolean only_adds(const PgWriter *writer, const Batch *batch)
{
    const Mode *mode = writer->mode;
    gboolean stages_all =
        writer->load->staged && (!mode->key || mode->key_is_unique) && !unchanged_pays(writer, batch);
    return lanes_for(writer, batch) > 1 && batch->encoding == ENCODING_PG_BINARY &&
           batch->schema == writer->schema && !mode->versioned && (writer->filling || stages_all) &&
           !writer_casts(writer) && !keys_may_overflow(writer, batch);
}

gboolean lanes_write(PgWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error)
{
    const char *relation = writer->load->staged ? writer->stage : writer->table;
    gboolean suits = only_adds(writer, batch);
    if (suits && writer->suited_batches++ == BATCHES_BEFORE_LANES &&
        !open_lanes(writer, relation, lanes_for(writer, batch), error))
        return FALSE;
    if (!suits || writer->loading.length + writer->idle_lanes.length == 0)
        return lanes_flush(writer, tally, error) && write_and_commit(writer, batch, checkpoint, tally, error);
    if (writer->idle_lanes.length == 0 && !commit_oldest(writer, tally, error))
        return FALSE;
    g_autofree char *columns = clause_columns(writer, "");
    Loading *loading = g_new0(Loading, 1);
    /* The timeout is for someone else's lock, queued between this batch and an earlier one. */
    *loading = (Loading){g_queue_pop_head(&writer->idle_lanes), .batch = batch_take(batch),
                         .checkpoint = json_deep_copy(checkpoint),
                         .begin = ledger_opening(writer, NO_WAIT "SET LOCAL lock_timeout = '10s';"),
                         .target = sql_format("%s (%s)", relation, columns)};
    loading->thread = g_thread_new("loading", load, loading);
    g_queue_push_tail(&writer->loading, loading);
    return TRUE;
}
