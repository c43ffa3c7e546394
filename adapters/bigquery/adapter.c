/* The BigQuery adapter's entry points. */
#include <string.h>

#include "adapters/bigquery/writer.h"
#include "core/strv.h"

extern const Adapter bigquery_adapter;

static void close_destination(Destination *destination)
{
    BigQuery *bq = (BigQuery *)destination;
    http_client_free(bq->http);
    token_clear(&bq->token);
    json_decref(bq->credentials);
    g_free(bq->api);
    g_free(bq->project);
    g_free(bq->dataset);
    g_free(bq->location);
    g_free(bq);
}

static Destination *open_destination(const json_t *config, G_GNUC_UNUSED const char *database,
                                     const Host *host, GError **error)
{
    BigQuery *bq = g_new0(BigQuery, 1);
    *bq = (BigQuery){{&bigquery_adapter}, host, http_client_new(host), .credentials = NULL};
    g_autoptr(Destination) destination = &bq->base;
    g_autoptr(json_t) datasets =
        bq_configure(bq, config, error) ? bq_call(bq, "GET", "datasets?maxResults=1", NULL, error) : NULL;
    return datasets ? g_steal_pointer(&destination) : NULL;
}

static char *companion_sql(const BqWriter *writer, const char *role)
{
    g_autofree char *name = bq_companion(writer->target.table, role);
    return bq_table_sql(writer->bq, name);
}

static Writer *writer_new(Destination *destination, const Target *target, GError **error)
{
    BigQuery *bq = (BigQuery *)destination;
    if (!g_regex_match_simple("^[\\pL\\pM\\pN_ -]+\\z", target->table, 0, 0))
        return fail_null(error, ERROR_INVALID,
                         "a BigQuery table's name has only letters, digits, spaces, - and _; choose another");
    if (!bq_use_dataset(bq, target->schema, error))
        return NULL;
    BqWriter *writer = g_new0(BqWriter, 1);
    *writer = (BqWriter){.base.adapter = &bigquery_adapter,
                         .bq = bq,
                         .target = *target,
                         .mode = target->mode,
                         .table = bq_table_sql(bq, target->table),
                         .held.loads = json_array(),
                         .slots = g_ptr_array_new_with_free_func(g_free),
                         .key = g_ptr_array_new(),
                         .texts = g_ptr_array_new_with_free_func(g_free),
                         .script = g_string_new(NULL),
                         .values = json_object(),
                         .changes = json_object()};
    writer->ledger = companion_sql(writer, "table");
    writer->stage = companion_sql(writer, "stage");
    writer->versions = companion_sql(writer, "versions");
    return &writer->base;
}

static void detach(Writer *base)
{
    BqWriter *writer = (BqWriter *)base;
    json_t *owned[] = {writer->checkpoint, writer->record,  writer->resource,   writer->live,
                       writer->values,     writer->changes, writer->held.loads, writer->held.checkpoint};
    for (guint i = 0; i < G_N_ELEMENTS(owned); i++)
        json_decref(owned[i]);
    g_free(writer->table);
    g_free(writer->ledger);
    g_free(writer->stage);
    g_free(writer->versions);
    g_clear_pointer(&writer->fields, schema_unref);
    g_clear_pointer(&writer->schema, schema_unref);
    g_ptr_array_unref(writer->slots);
    g_ptr_array_unref(writer->key);
    g_ptr_array_unref(writer->texts);
    g_string_free(writer->script, TRUE);
    g_free(writer);
}

static json_t *find_companion(const BqWriter *writer, const char *role, GError **error)
{
    return bq_table(writer->bq, bq_keep(writer, bq_companion(writer->target.table, role)), "", error);
}

static gboolean make_companion(const BqWriter *writer, const char *role, const char *definition,
                               GError **error)
{
    g_autoptr(json_t) found = find_companion(writer, role, error);
    if (!json_is_null(found))
        return found != NULL;
    const char *sql = TEXT(writer, "CREATE TABLE IF NOT EXISTS %s %s",
                           bq_keep(writer, companion_sql(writer, role)), definition);
    g_autoptr(json_t) done = bq_query(writer->bq, NULL, sql, NULL, error);
    return done != NULL;
}

/* A typo in a flow must not be able to overwrite a table of someone else's. */
static gboolean inspect_table(BqWriter *writer, GError **error)
{
    const Target *target = &writer->target;
    const json_t *resource = writer->resource;
    writer->base.stored.empty = bq_row_count(resource) == 0 && !json_object_get(resource, "streamingBuffer");
    if (json_is_object(resource) && g_strcmp0(json_text(resource, "type"), "TABLE") != 0)
        return fail_as(error, ERROR_INVALID, "%s.%s exists and is not a table; choose another name",
                       target->schema, target->table);
    return writer->base.stored.empty || json_object_get(writer->live, COLUMN_SYNCED_AT) ||
           json_object_get(writer->live, "_syncedAt") ||
           fail_foreign_table(
               target,
               TEXT(writer, "run: ALTER TABLE %s ADD COLUMN " COLUMN_SYNCED_AT " TIMESTAMP", writer->table),
               error);
}

static gboolean describe_stored(BqWriter *writer, GError **error)
{
    Stored *stored = &writer->base.stored;
    gint64 staged = json_int(writer->record, "staged_lines");
    g_autoptr(json_t) stage = staged ? find_companion(writer, "stage", error) : json_null();
    stored->can_resume = staged ? bq_row_count(stage) == staged : !stored->empty;
    stored->checkpoint = writer->checkpoint =
        json_incref(record_checkpoint(writer->record, writer->target.lane));
    stored->fields = writer->fields = schema_from_json(json_object_get(writer->record, "fields"));
    writer->fields_shape = json_int(writer->record, "shape");
    return stage != NULL;
}

/* What is known of the versions of another stream's rows goes with those rows. */
static gboolean forget_versions(const BqWriter *writer, GError **error)
{
    g_autoptr(json_t) versions = find_companion(writer, "versions", error);
    if (json_is_object(versions))
        bq_add(writer, "DELETE FROM %s WHERE TRUE", writer->versions);
    json_object_set_new(writer->changes, "filled_from", json_null());
    return versions != NULL;
}

/* Rows that were rejected while a column had the wrong type may fit now, so the next read is a whole one. */
static void read_misfits_again(const BqWriter *writer)
{
    g_autoptr(json_t) expected = bq_expected_types(writer->record);
    gboolean repaired = writer->target.lane == LANE_READS && json_flag(writer->record, "misfits");
    const char *name;
    json_t *type;
    json_object_foreach(expected, name, type)
        repaired = repaired && json_equal(type, json_object_get(writer->live, name));
    if (repaired)
        json_object_update_new(writer->changes, json_pack("{sn sn}", "misfits", "read_checkpoint"));
}

static gboolean claim(BqWriter *writer, gpointer refusal, GError **error)
{
    const Target *target = &writer->target;
    /* Its ERROR_CONFLICT is not one to try again. */
    if (!record_check_claim(writer->record, target, writer->bq->host, refusal))
        return TRUE;
    if (!inspect_table(writer, error) ||
        (writer->revision < 0 &&
         !make_companion(writer, "table", "AS SELECT 0 AS revision, '{}' AS record", error)))
        return FALSE;
    writer->revision = MAX(writer->revision, 0);
    gboolean empty = writer->base.stored.empty;
    if (empty && !record_is_ours(writer->record, target) && !forget_versions(writer, error))
        return FALSE;
    if (json_is_null(writer->resource))
        json_object_set_new(writer->changes, "types", json_object());
    json_object_update_new(writer->changes, record_claim(writer->record, target, bq_identity(writer), empty));
    read_misfits_again(writer);
    return bq_commit(writer, NULL, error) && describe_stored(writer, error);
}

static Writer *attach(Destination *destination, const Target *target, GError **error)
{
    g_autoptr(Writer) writer = writer_new(destination, target, error);
    g_autoptr(GError) refusal = NULL;
    gboolean attached = writer && bq_attempt((BqWriter *)writer, claim, &refusal, error) &&
                        (!refusal || fail_with(error, &refusal));
    return attached ? g_steal_pointer(&writer) : NULL;
}

static gboolean begin_step(BqWriter *writer, gpointer checkpoint, GError **error)
{
    const Load *load = writer->load;
    if (!record_check_history(writer->record, &writer->target, load, writer->base.stored.empty, error) ||
        !bq_fit(writer, error))
        return FALSE;
    gboolean starts = writer->target.lane == LANE_READS && !load->resumed;
    gboolean clears = starts && (load->staged || json_int(writer->record, "staged_lines"));
    if ((clears && !make_companion(writer, "stage", "(line STRING)", error)) ||
        (mode_orders_rows(writer->mode) &&
         !make_companion(writer, "versions",
                         "(row_key STRING, earliest INT64, latest INT64, doubted BOOL, revision INT64)"
                         " CLUSTER BY row_key",
                         error)))
        return FALSE;
    if (clears) {
        bq_clear_stage(writer);
        json_object_set_new(writer->changes, "load_revision", json_integer(writer->revision));
    }
    json_object_update_new(writer->changes, record_progress(&writer->target, load, checkpoint));
    return bq_commit(writer, NULL, error);
}

static gboolean begin(Writer *base, const Load *load, Schema *columns, const json_t *checkpoint,
                      GError **error)
{
    BqWriter *writer = (BqWriter *)base;
    writer->load = load;
    bq_set_schema(writer, columns);

    return bq_attempt(writer, begin_step, (gpointer)checkpoint, error);
}

static gboolean write_rows(Writer *base, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error)
{

    return bq_write((BqWriter *)base, batch, checkpoint, tally, error);
}

typedef struct {
    const json_t *checkpoint;
    gint64 written, deleted;
} Finishing;

/* Rows that are written after the end, such as fetched ones, go to the finished table. */
static const Load FINISHED = {0};

static gboolean finish_step(BqWriter *writer, gpointer context, GError **error)
{
    Finishing *finishing = context;
    if (!bq_fit(writer, error) || (writer->load->staged && !bq_publish(writer, &finishing->deleted, error)))
        return FALSE;
    FOR_EACH_STRING(field, writer->load->cleared) {
        const char *name = json_text(json_object_get(writer->record, "names"), field);
        const char *column =
            name && json_object_get(writer->live, name) ? bq_keep(writer, bq_quote(name)) : NULL;
        if (column)
            bq_add(writer, "UPDATE %s t SET t.%s = NULL WHERE t.%s IS NOT NULL AND %s", writer->table, column,
                   column, bq_everywhere(writer));
    }
    json_object_set_new(writer->changes, "key", json_from_strv(STRV(writer->mode->key)));
    json_object_update_new(writer->changes,
                           record_progress(&writer->target, &FINISHED, finishing->checkpoint));
    return (!writer->load->rebuild || bq_fit_view(writer, error)) &&
           bq_commit(writer, &finishing->written, error);
}

static gboolean finish(Writer *base, const json_t *checkpoint, Tally *tally, GError **error)
{
    BqWriter *writer = (BqWriter *)base;
    Finishing finishing = {.checkpoint = checkpoint};
    if (!bq_flush(base, tally, error) || !bq_attempt(writer, finish_step, &finishing, error))
        return FALSE;
    writer->load = &FINISHED;
    g_autoptr(json_t) resource = bq_table(writer->bq, writer->target.table, "", error);
    tally->written += finishing.written;
    tally->deleted += finishing.deleted;
    tally->table_rows = bq_row_count(resource);
    return resource != NULL;
}

static json_t *doubts(Writer *base, GError **error)
{
    const BqWriter *writer = (BqWriter *)base;
    if (!mode_orders_rows(writer->mode) || !writer->mode->can_fetch)
        return json_array();
    g_autofree char *sql =
        g_strdup_printf("SELECT row_key FROM %s WHERE doubted LIMIT 100", writer->versions);
    g_autoptr(json_t) rows = bq_query(writer->bq, NULL, sql, NULL, error);
    json_t *keys = rows ? json_array() : NULL;
    FOR_EACH_JSON(row, rows)
        if (bq_text(row, 0))
            json_array_append_new(keys, json_parse(bq_text(row, 0), strlen(bq_text(row, 0)), NULL));
    return keys;
}

static gboolean release(BqWriter *writer, G_GNUC_UNUSED gpointer context, GError **error)
{
    json_object_update_new(writer->changes, record_release(writer->record, &writer->target));
    if (json_object_size(writer->changes) && json_int(writer->record, "staged_lines")) {
        g_autoptr(json_t) stage = find_companion(writer, "stage", error);
        if (!stage)
            return FALSE;
        if (json_is_object(stage))
            bq_add(writer, "DELETE FROM %s WHERE TRUE", writer->stage);
    }
    return bq_commit(writer, NULL, error);
}

static gboolean forget(Destination *destination, const Target *target, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(Writer) writer = writer_new(destination, target, &failure);
    /* A dataset or a name that cannot be used holds nothing to forget. */
    if (!writer)
        return error_is(failure, ERROR_INVALID) || fail_with(error, &failure);
    return bq_attempt((BqWriter *)writer, release, NULL, error);
}

static const Setting SETTINGS[] = {
    {"project", "The id of the project that holds the datasets and runs the jobs", .required = TRUE},
    {"service_account_key", "The JSON key file of a service account", .secret = TRUE},
    {"workload_identity", "`true` to use the controller's own Google identity in place of a key",
     .required = FALSE},
    {"api_url", "With a key, another address for the API, such as a private endpoint", .required = FALSE},
    {0},
};

const Adapter bigquery_adapter = {
    .name = "bigquery",
    .description = "Google BigQuery",
    .settings = SETTINGS,
    .default_schema = "weir",
    .longest_name = LONGEST_NAME,
    .open = open_destination,
    .close = close_destination,
    .attach = attach,
    .detach = detach,
    .begin = begin,
    .write = write_rows,
    .flush = bq_flush,
    .finish = finish,
    .compare = bq_compare,
    .doubts = doubts,
    .count = bq_counts,
    .rejects = bq_rejects,
    .columns = bq_columns,
    .forget = forget,
};
