/* The PostgreSQL adapter's entry points. */
#include "adapters/postgres/writer.h"
#include "core/digest.h"
#include "core/pg/connect.h"

extern const Adapter postgres_adapter;

enum { COUNTED_BYTES = 8 << 20 }; /* a larger table's rows are estimated */

Pg *destination_connect(const PgDestination *destination, GError **error)
{
    return pg_connect(&(PgOptions){destination->url, destination->database, PG_PATIENCE_DATA, 15,
                                   .host = destination->host, .moves_rows = TRUE},
                      error);
}

static void close_destination(Destination *base)
{
    PgDestination *destination = (PgDestination *)base;
    g_clear_pointer(&destination->pg, pg_close);
    g_ptr_array_unref(destination->writers);
    g_free(destination->url);
    g_free(destination->database);
    g_free(destination);
}

static Destination *open_destination(const json_t *config, const char *database, const Host *host,
                                     GError **error)
{
    PgDestination *destination = g_new0(PgDestination, 1);
    g_autoptr(Destination) base = &destination->base;
    *destination = (PgDestination){{.adapter = &postgres_adapter},
                                   NULL,
                                   host,
                                   g_strdup(json_text(config, "url")),
                                   g_strdup(database),
                                   g_ptr_array_new()};
    destination->pg = destination_connect(destination, error);
    return destination->pg ? g_steal_pointer(&base) : NULL;
}

static int binary_major(const Destination *destination)
{
    return pg_major(((const PgDestination *)destination)->pg);
}

static PGresult *run_formatted(const PgWriter *writer, GError **error, const char *format, va_list args)
{
    g_autofree char *sql = sql_vformat(format, args);
    return pg_script_query(writer->pg, sql, error);
}

PGresult *writer_query(const PgWriter *writer, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    PGresult *result = run_formatted(writer, error, format, args);
    va_end(args);
    return result;
}

gboolean writer_run(const PgWriter *writer, gint64 *count, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autoptr(PGresult) result = run_formatted(writer, error, format, args);
    va_end(args);
    if (result && count)
        *count += pg_affected(result);
    return result != NULL;
}

static char *companion(const Target *target, const char *role)
{
    g_autofree char *hash = digest_hex(target->table, 16);
    return sql_format("%I.%s%s_%s", target->schema, RESERVED_PREFIX, role, hash);
}

/* Writers that are open together have a temporary table each, and later ones take those over. */
static guint take_place(PgDestination *destination, PgWriter *writer)
{
    guint place = destination->writers->len;
    if (!g_ptr_array_find(destination->writers, NULL, &place))
        g_ptr_array_add(destination->writers, NULL);
    destination->writers->pdata[place] = writer;
    writer->destination = destination;
    return place;
}

static Writer *writer_new(Destination *destination, const Target *target)
{
    PgWriter *writer = g_new0(PgWriter, 1);
    writer->base.adapter = &postgres_adapter;
    writer->pg = ((PgDestination *)destination)->pg;
    writer->host = ((PgDestination *)destination)->host;
    writer->target = *target;
    writer->mode = target->mode;
    writer->table = sql_format("%I.%I", target->schema, target->table);
    writer->ledger = sql_format("%I._weir_tables", target->schema);
    writer->rejects = sql_format("%I._weir_rejects", target->schema);
    writer->stage = companion(target, "stage");
    writer->seen = companion(target, "seen");
    writer->versions = companion(target, "versions");
    writer->incoming =
        g_strdup_printf("pg_temp._weir_incoming_%u", take_place((PgDestination *)destination, writer));
    return &writer->base;
}

static void detach(Writer *base)
{
    PgWriter *writer = (PgWriter *)base;
    pg_end(writer->pg, FALSE, NULL);
    lanes_close(writer);
    guint place;
    if (g_ptr_array_find(writer->destination->writers, writer, &place))
        writer->destination->writers->pdata[place] = NULL;
    g_free(writer->incoming);
    g_free(writer->table);
    g_free(writer->ledger);
    g_free(writer->rejects);
    g_free(writer->stage);
    g_free(writer->seen);
    g_free(writer->versions);
    json_decref(writer->checkpoint);
    json_decref(writer->record);
    g_clear_pointer(&writer->fields, schema_unref);
    g_clear_pointer(&writer->schema, schema_unref);
    g_clear_pointer(&writer->slots, g_ptr_array_unref);
    g_free(writer);
}

static Writer *attach(Destination *destination, const Target *target, GError **error)
{
    g_autoptr(Writer) writer = writer_new(destination, target);
    return ledger_attach((PgWriter *)writer, error) ? g_steal_pointer(&writer) : NULL;
}

/* A key is much quicker to build after the rows are in, so a first load leaves it to the end. But a table
 * that is published refuses updates and deletes until it has one. */
static gboolean choose_path(PgWriter *writer, GError **error)
{
    const Load *load = writer->load;
    const Mode *mode = writer->mode;
    gboolean empty = writer->base.stored.empty, keyed, published = FALSE;
    if (!keys_present(writer, &keyed, error))
        return FALSE;
    writer->keyed = keyed;
    gboolean plain = !load->staged && writer->target.lane == LANE_READS;
    writer->filling =
        plain && mode->key_is_unique && !mode->versioned && (empty || (load->resumed && !keyed));
    writer->optimistic = plain && (mode->versioned || load->fills) && mode_is_keyed(mode) && empty;
    if ((!keyed && !load->rebuild && !keys_drop_outdated(writer, error)) ||
        (!(keyed && mode_is_keyed(mode)) && !keys_lack_identity(writer, &published, error)))
        return FALSE;
    gboolean later = writer->filling || (load->staged && empty && !mode->versioned);
    gboolean builds = !keyed && !load->rebuild && (published || !later);
    gboolean gains_identity = builds && mode_is_keyed(mode);
    return (!builds || keys_build(writer, error)) &&
           (!published || gains_identity ||
            writer_run(writer, NULL, error, "ALTER TABLE %s REPLICA IDENTITY FULL", writer->table));
}

static gboolean begin(Writer *base, const Load *load, Schema *columns, const json_t *checkpoint,
                      GError **error)
{
    PgWriter *writer = (PgWriter *)base;
    writer->load = load;
    if (!record_check_history(writer->record, &writer->target, load, base->stored.empty, error) ||
        !ledger_begin(writer, NO_WAIT, error))
        return FALSE;
    gboolean starts_read = writer->target.lane == LANE_READS && !load->resumed;
    if (starts_read) {
        writer->staged_rows = 0;
        if (!table_drop_stage(writer, error) ||
            !writer_run(writer, NULL, error,
                        "UPDATE %s SET load_started_at = clock_timestamp() WHERE table_name = %L",
                        writer->ledger, writer->target.table))
            return FALSE;
    }
    return table_fit(writer, columns, error) && choose_path(writer, error) &&
           (!load->staged || load->resumed || table_make_stage(writer, error)) &&
           (!mode_orders_rows(writer->mode) || versions_make(writer, error)) &&
           (!starts_read || versions_forget(writer, error)) &&
           (load->rebuild || latest_refresh(writer, error)) && ledger_commit(writer, checkpoint, error);
}

/* The other lane may have changed the table since this one last looked. */
static gboolean begin_with(PgWriter *writer, Schema *schema, const char *settings, GError **error)
{
    g_autoptr(Schema) wanted = schema_ref(schema);
    return ledger_begin(writer, settings, error) &&
           (writer->schema == wanted ||
            (table_fit(writer, wanted, error) && (writer->load->rebuild || latest_refresh(writer, error))));
}

/* Each statement of a batch looks up a few thousand keys. A plan that scans the table in their place would
 * make a whole load take quadratic time. A deferred constraint would fail the commit, not the row at fault.
 */
#define BATCH_SETTINGS                                                                                       \
    "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_seqscan = off;"     \
    "SET CONSTRAINTS ALL IMMEDIATE;"

gboolean write_and_commit(PgWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally,
                          GError **error)
{
    /* A read's rows and checkpoint are lost together or not at all, so only its end waits for the disk. */
    gboolean waits = writer->target.lane == LANE_EVENTS || !checkpoint;
    const char *settings = waits ? BATCH_SETTINGS : BATCH_SETTINGS NO_WAIT;
    return begin_with(writer, batch->schema, settings, error) && write_batch(writer, batch, tally, error) &&
           ledger_commit(writer, checkpoint, error);
}

static gboolean write_rows(Writer *base, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error)
{
    return lanes_write((PgWriter *)base, batch, checkpoint, tally, error);
}

static gboolean flush(Writer *base, Tally *tally, GError **error)
{
    return lanes_flush((PgWriter *)base, tally, error);
}

static gboolean clear_columns(const PgWriter *writer, GError **error)
{
    FOR_EACH_STRING(field, writer->load->cleared) {
        const char *name = json_text(writer->names, field);
        g_autoptr(PGresult) found = writer_query(
            writer, error, "SELECT FROM pg_attribute WHERE attrelid = %L::regclass AND attname = %L",
            writer->table, name);
        if (!found || (PQntuples(found) > 0 && !writer_run(writer, NULL, error,
                                                           "UPDATE %s SET %I = NULL, " COLUMN_SYNCED_AT
                                                           " = now() WHERE %I IS NOT NULL",
                                                           writer->table, name, name)))
            return FALSE;
    }
    return TRUE;
}

static gboolean count_rows(const PgWriter *writer, Tally *tally, GError **error)
{
    g_autoptr(PGresult) result =
        writer_query(writer, error,
                     "SELECT CASE WHEN relpages > 0 AND reltuples > 0 AND pg_relation_size(oid) > %d"
                     " THEN (reltuples::float8 / relpages * pg_relation_size(oid) / "
                     "current_setting('block_size')::int)::bigint"
                     " ELSE (SELECT count(*) FROM %s) END FROM pg_class WHERE oid = %L::regclass",
                     (gint64)COUNTED_BYTES, writer->table, writer->table);
    if (result)
        tally->table_rows = pg_int(result, 0, 0);
    return result != NULL;
}

static gboolean end_read(PgWriter *writer, const json_t *checkpoint, GError **error)
{
    writer->staged_rows = 0;
    return (!writer->mode->follows || ledger_store(writer, json_pack("{sn}", "load_started_at"), error)) &&
           ledger_commit(writer, checkpoint, error);
}

static gboolean finish(Writer *base, const json_t *checkpoint, Tally *tally, GError **error)
{
    PgWriter *writer = (PgWriter *)base;
    if (!lanes_flush(writer, tally, error))
        return FALSE;
    lanes_close(writer);
    gboolean idle = !writer->load->whole && !writer->load->staged && tally->written + tally->rejected == 0;
    if (!begin_with(writer, writer->schema, idle ? NO_WAIT : "", error) ||
        (writer->load->staged && !publish_stage(writer, tally, error)))
        return FALSE;
    gboolean ok = clear_columns(writer, error) && keys_build(writer, error) &&
                  keys_index_layout(writer, error) && latest_refresh(writer, error) &&
                  count_rows(writer, tally, error);
    /* Rows that are written from here on, such as fetched ones, go to the finished table. */
    static const Load finished = {0};
    writer->load = &finished;
    writer->filling = writer->optimistic = FALSE;
    return ok && end_read(writer, checkpoint, error);
}

/* The comparing takes no lock, so events go on landing. */
static json_t *compare(Writer *base, const json_t *checkpoint, guint most, GError **error)
{
    PgWriter *writer = (PgWriter *)base;
    gboolean ready = begin_with(writer, writer->schema, NO_WAIT, error) && ledger_commit(writer, NULL, error);
    g_autoptr(json_t) found = ready ? compare_stage(writer, most, error) : NULL;
    gboolean ok = found && ledger_begin(writer, NO_WAIT, error) && table_drop_stage(writer, error) &&
                  end_read(writer, checkpoint, error);
    return ok ? g_steal_pointer(&found) : NULL;
}

static json_t *doubts(Writer *base, GError **error)
{
    const PgWriter *writer = (PgWriter *)base;
    return mode_orders_rows(writer->mode) && writer->mode->can_fetch ? versions_doubts(writer, error)
                                                                     : json_array();
}

static gboolean forget(Destination *destination, const Target *target, GError **error)
{
    g_autoptr(Writer) writer = writer_new(destination, target);
    return ledger_forget((PgWriter *)writer, error);
}

static const Setting SETTINGS[] = {
    {"url", "postgresql://USER:PASSWORD@HOST:PORT/DATABASE", .required = TRUE, .secret = TRUE},
    {0},
};

const Adapter postgres_adapter = {
    .name = "postgres",
    .description = "PostgreSQL 15 or later",
    .settings = SETTINGS,
    .default_schema = "public",
    .longest_name = LONGEST_NAME,
    .fills_optimistically = TRUE,
    .open = open_destination,
    .close = close_destination,
    .pg_binary_major = binary_major,
    .attach = attach,
    .detach = detach,
    .begin = begin,
    .write = write_rows,
    .flush = flush,
    .finish = finish,
    .compare = compare,
    .doubts = doubts,
    .count = inspect_counts,
    .rejects = inspect_rejects,
    .columns = inspect_columns,
    .forget = forget,
};
