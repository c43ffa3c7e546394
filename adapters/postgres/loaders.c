/* Loads several batches at once, each in a transaction of its own on another connection. They are committed
 * in order, each with its checkpoint and under the fence, so a crash leaves what it would have left without
 * them. */
#include "adapters/postgres/writer.h"
#include "core/schema/rounds.h"

enum {
    BATCHES_BEFORE_LOADERS = 2, /* a small table is not worth the connections */
    HEAVY_ROW_BYTES = 1024,
};

typedef struct {
    Pg *pg;
    GThread *thread;
    Batch *batch;
    Advance advance;
    char *begin, *target;
    GError *error;
} Loader;

static gpointer load(gpointer data)
{
    Loader *loader = data;
    g_autoptr(GPtrArray) rounds = batch_one_round(loader->batch);
    const GArray *rows = rounds->pdata[0];
    if (pg_script(loader->pg, loader->begin, &loader->error))
        pg_copy_in(loader->pg, loader->target,
                   &(RowSet){loader->batch, (const guint *)(gconstpointer)rows->data, rows->len, FALSE},
                   &loader->error);
    return NULL;
}

static void loader_free(Loader *loader)
{
    if (loader->thread)
        g_thread_join(loader->thread);
    g_clear_pointer(&loader->pg, pg_close);
    batch_free(loader->batch);
    advance_clear(&loader->advance);
    g_free(loader->begin);
    g_free(loader->target);
    g_clear_error(&loader->error);
    g_free(loader);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loader, loader_free)

static gboolean commit_loaded(PgWriter *writer, const Loader *loader, Tally *tally, GError **error)
{
    if (!ledger_begin(&writer->ledger, loader->pg, "", error))
        return FALSE;
    *(plan_stages(writer->plan) ? &writer->record->staged_rows : &tally->written) += loader->batch->rows;
    return ledger_commit(&writer->ledger, loader->pg, &loader->advance, error);
}

/* A batch with a row that the server refuses takes the usual way, which picks that row out. */
static gboolean commit_oldest(PgWriter *writer, Tally *tally, GError **error)
{
    g_autoptr(Loader) loader = g_queue_pop_head(&writer->loaders.busy);
    g_thread_join(g_steal_pointer(&loader->thread));
    if (loader->error && !error_is(loader->error, ERROR_DATA))
        return fail_with(error, &loader->error);
    gboolean ok = loader->error ? pg_script(loader->pg, "ROLLBACK", error) &&
                                      write_batch(writer, loader->batch, &loader->advance, tally, error)
                                : commit_loaded(writer, loader, tally, error);
    if (ok)
        g_queue_push_tail(&writer->loaders.idle, g_steal_pointer(&loader->pg));
    return ok;
}

gboolean loaders_flush(gpointer driver, Tally *tally, GError **error)
{
    PgWriter *writer = driver;
    while (writer->loaders.busy.length > 0)
        if (!commit_oldest(writer, tally, error))
            return FALSE;
    return TRUE;
}

void loaders_close(Loaders *loaders)
{
    g_queue_clear_full(&loaders->busy, (GDestroyNotify)loader_free);
    g_queue_clear_full(&loaders->idle, (GDestroyNotify)pg_close);
}

/* Heavy rows take about twice as long to load as to read. */
static guint connections_for(const PgWriter *writer, const Batch *batch)
{
    return MAX(writer->target->connections, batch->bytes->len > (gsize)batch->rows * HEAVY_ROW_BYTES ? 2 : 1);
}

/* Under a unique index or a trigger, an earlier batch could wait for a later one, which waits for its commit.
 */
static gboolean connect_loaders(PgWriter *writer, const char *relation, guint count, GError **error)
{
    g_autoptr(PGresult) plain = pg_queryf(
        writer->pg, error,
        "SELECT FROM pg_class WHERE oid = %L::regclass AND relkind = 'r' AND NOT relhasindex AND NOT relhastriggers",
        relation);
    while (PQntuples(plain) > 0 && writer->loaders.idle.length < count) {
        Pg *pg = pg_connect(&writer->destination->options, NULL);
        if (!pg)
            break;
        ledger_set_subject(&writer->ledger, pg);
        g_queue_push_tail(&writer->loaders.idle, pg);
    }
    return plain != NULL;
}

/* Only a database's rows come quickly enough that a transaction can stay open until the next ones do. */
static gboolean suits_a_loader(const PgWriter *writer, const Batch *batch)
{
    const WritePlan *plan = writer->plan;
    gboolean copies_as_it_is = batch->encoding == ENCODING_PG_BINARY && batch->schema == writer->schema &&
                               !plan_has_versions(plan) && !rows_need_casts(writer);
    gboolean key_is_sound = (!plan->key || plan->order == ORDER_NONE) && !keys_may_overflow(writer, batch);
    gboolean only_adds = plan_fills(plan) || (plan_stages(plan) && !unchanged_pays(writer, batch));
    return connections_for(writer, batch) > 1 && copies_as_it_is && key_is_sound && only_adds;
}

gboolean loaders_write(gpointer driver, Batch *batch, const Advance *advance, Tally *tally, GError **error)
{
    PgWriter *writer = driver;
    Loaders *loaders = &writer->loaders;
    const char *relation = plan_stages(writer->plan) ? writer->stage : writer->sql.name;
    gboolean suits = suits_a_loader(writer, batch);
    if (suits && loaders->suited_batches++ == BATCHES_BEFORE_LOADERS &&
        !connect_loaders(writer, relation, connections_for(writer, batch), error))
        return FALSE;
    if (!suits || loaders->busy.length + loaders->idle.length == 0)
        return loaders_flush(writer, tally, error) && write_batch(writer, batch, advance, tally, error);
    if (loaders->idle.length == 0 && !commit_oldest(writer, tally, error))
        return FALSE;
    g_ptr_array_set_size(writer->sql.texts, 0);
    Loader *loader = g_new(Loader, 1);
    *loader = (Loader){g_queue_pop_head(&loaders->idle), .batch = batch_take(batch),
                       .begin = ledger_opening(&writer->ledger, NO_WAIT),
                       .target = sql_format("%s (%s)", relation, COLUMN_LIST(writer))};
    advance_hold(&loader->advance, advance);
    loader->thread = g_thread_new("loader", load, loader);
    g_queue_push_tail(&loaders->busy, loader);
    return TRUE;
}
