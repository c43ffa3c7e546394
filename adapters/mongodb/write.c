/* One batch into the table or its stage, with the rows that cannot be held picked out. */
#include "adapters/mongodb/writer.h"
#include "adapters/rejects.h"

enum {
    LARGEST_ROW = (16 << 20) - 4096 /* MongoDB's limit, less room for Weir's own fields */,
    LONGEST_KEY = 2048
};

typedef struct {
    MongoWriter *writer;
    Batch *batch;
    Tally *tally;
    bson_t *document; /* of the row that was encoded last */
    gint64 staged;    /* rows before this batch */
} BatchWrite;

/* Returns NULL, or why the row cannot be held. Its key is valid until the next row is encoded. */
static char *encode(const BatchWrite *write, guint number, Row *row)
{
    MongoWriter *writer = write->writer;
    const Batch *batch = write->batch;
    *row = (Row){write->document, .batch = batch, .number = number};
    if (plan_has_versions(writer->plan))
        row->version = *batch_version(batch, number);
    char *reason = reject_reason(batch, number, writer->plan->key);
    if (reason && reject_lacks_key(batch, number, writer->plan->key))
        return reason;
    bson_reinit(row->document);
    const Cell *cells = batch_row(batch, number);
    for (guint i = 0; !reason && i < schema_width(batch->schema); i++) {
        const char *fault =
            mongo_encode_cell(&writer->encoder, row->document, &writer->fields[i], batch, cells[i]);
        if (fault)
            reason = g_strdup_printf("its column %s %s", schema_column(batch->schema, i)->name, fault);
    }
    if (writer->plan->key)
        row->key = mongo_encode_key(&writer->encoder, batch, number, writer->key_columns);
    const char *text = row->key.value_type == BSON_TYPE_UTF8 ? row->key.value.v_utf8.str : NULL;
    if (text && (row->key.value.v_utf8.len > LONGEST_KEY ||
                 !bson_utf8_validate(text, row->key.value.v_utf8.len, TRUE))) {
        row->key = (bson_value_t){0};
        return reason ? reason : g_strdup("its key is longer than 2,048 bytes");
    }
    return reason || row->document->len <= LARGEST_ROW ? reason
                                                       : g_strdup("it is larger than MongoDB's 16 MiB");
}

static void append_id(const BatchWrite *write, const Row *row)
{
    const MongoWriter *writer = write->writer;
    if (writer->plan->key && writer_stages_final_rows(writer)) {
        BSON_APPEND_VALUE(row->document, "_id", &row->key);
    } else if (plan_stages(writer->plan)) {
        bson_oid_t id = row_staged_id(writer, write->staged + row->number);
        BSON_APPEND_OID(row->document, "_id", &id);
    } else {
        g_autofree char *id = row_event_id(writer, row);
        BSON_APPEND_UTF8(row->document, "_id", id);
    }
}

/* Makes the row's document one that can be inserted as it is. */
static void complete(const BatchWrite *write, const Row *row)
{
    const MongoWriter *writer = write->writer;
    const WritePlan *plan = writer->plan;
    gboolean final = writer_stages_final_rows(writer);
    if (final && plan_has_versions(plan) && batch_row_is_partial(row->batch, row->number)) {
        g_autoptr(bson_t) partial = bson_copy(row->document);
        g_autofree bson_value_t *values = mongo_row_values(writer, partial);
        bson_reinit(row->document);
        row_append(writer, row->document, values, NULL, FALSE);
    }
    append_id(write, row);
    row_append_metadata(writer, row->document, writer->now, row->version.deleted);
    if (plan->apply == APPLY_SNAPSHOT && plan_stages(writer->plan))
        BSON_APPEND_INT64(row->document, COLUMN_SNAPSHOT, writer->record.base.last_snapshot + 1);
    else if (plan->apply == APPLY_SNAPSHOT)
        BSON_APPEND_NULL(row->document, COLUMN_SNAPSHOT);
    else if (plan_numbers_versions(plan))
        BSON_APPEND_INT64(row->document, COLUMN_VERSION, 1);
    if (!final && plan->key)
        BSON_APPEND_VALUE(row->document, STAGED_KEY, &row->key);
    if (!final && plan_has_versions(plan))
        BCON_APPEND(row->document, STAGED_VERSION, "{", "earliest", BCON_INT64(row->version.earliest),
                    "latest", BCON_INT64(row->version.latest), "}");
}

static gboolean apply_rows(const BatchWrite *write, const GArray *numbers, GError **error)
{
    g_autoptr(Applier) applier = applier_new(write->writer, write->tally);
    for (guint i = 0; i < numbers->len; i++) {
        Row row;
        g_autofree char *reason = encode(write, g_array_index(numbers, guint, i), &row);
        if (reason ? !mongo_reject_row(write->writer, &row, reason, write->tally, error)
                   : !applier_add(applier, &row, error))
            return FALSE;
    }
    return applier_flush(applier, error);
}

/* A stage has no unique index but _id, so a row that repeats one was staged before a crash. */
static gboolean restage_rows(const BatchWrite *write, const GArray *numbers, GError **error)
{
    g_autoptr(Bulk) bulk = bulk_new(write->writer->mongo, write->writer->stage);
    for (guint i = 0; i < numbers->len; i++) {
        Row row;
        g_free(encode(write, g_array_index(numbers, guint, i), &row));
        complete(write, &row);
        g_autoptr(bson_t) filter = mongo_with_id(member_value(row.document, "_id"));
        bulk_upsert(bulk, filter, row.document);
    }
    return bulk_send_all(bulk, error);
}

static gboolean settle_refusals(const BatchWrite *write, const GArray *sent, const GArray *refusals,
                                GError **error)
{
    MongoWriter *writer = write->writer;
    gboolean staged = plan_stages(writer->plan), compares = !staged && writer->plan->key;
    g_autoptr(GArray) again = g_array_new(FALSE, FALSE, sizeof(guint));
    gint64 landed = sent->len - refusals->len;
    for (guint i = 0; i < refusals->len; i++) {
        const Refusal *refusal = &g_array_index(refusals, Refusal, i);
        guint number = g_array_index(sent, guint, refusal->index);
        if (compares || (staged && refusal->repeats)) {
            g_array_append_val(again, number);
        } else if (!refusal->id_taken) {
            Row row;
            g_free(encode(write, number, &row));
            if (!mongo_reject_row(writer, &row, refusal->reason, write->tally, error))
                return FALSE;
        }
    }
    if (!staged) {
        write->tally->written += landed;
        return apply_rows(write, again, error);
    }
    writer->record.base.staged_rows += landed + again->len;
    writer->record.staged_numbers = write->staged + write->batch->rows;
    return restage_rows(write, again, error);
}

/* For rows that are probably new, or need no comparing. */
static gboolean insert_rows(const BatchWrite *write, GError **error)
{
    MongoWriter *writer = write->writer;
    g_autoptr(Bulk) bulk = bulk_new(writer->mongo, plan_stages(writer->plan) ? writer->stage : writer->table);
    g_autoptr(GArray) sent = g_array_sized_new(FALSE, FALSE, sizeof(guint), write->batch->rows);
    for (guint number = 0; number < write->batch->rows; number++) {
        Row row;
        g_autofree char *reason = encode(write, number, &row);
        if (reason && !mongo_reject_row(writer, &row, reason, write->tally, error))
            return FALSE;
        if (reason)
            continue;
        complete(write, &row);
        bulk_insert(bulk, row.document);
        g_array_append_val(sent, number);
    }
    if (!mongo_ledger_hold(writer, LEASE_BRIEF, error))
        return FALSE;
    writer->dirty = !plan_stages(writer->plan);
    g_autoptr(GArray) refusals = bulk_send(bulk, error);
    return refusals && settle_refusals(write, sent, refusals, error);
}

static gboolean apply_in_order(const BatchWrite *write, gboolean collapse, GError **error)
{
    g_autoptr(GArray) numbers = g_array_sized_new(FALSE, FALSE, sizeof(guint), write->batch->rows);
    g_autoptr(GPtrArray) rounds = plan_rounds(write->writer->plan, write->batch, collapse);
    FOR_EACH(const GArray, round, rounds)
        g_array_append_vals(numbers, round->data, round->len);
    return apply_rows(write, numbers, error);
}

/* Each further version of a key costs a few requests, so only the newest are tried first. If one of them is
 * rejected, an older one may be the row to keep. */
static gboolean apply_newest(const BatchWrite *write, GError **error)
{
    Tally tried = {0};
    BatchWrite trial = *write;
    trial.tally = &tried;
    if (!apply_in_order(&trial, TRUE, error))
        return FALSE;
    write->tally->written += tried.written;
    return tried.rejected == 0 || apply_in_order(write, FALSE, error);
}

gboolean mongo_write_batch(MongoWriter *writer, Batch *batch, Tally *tally, GError **error)
{
    if (batch->rows == 0)
        return TRUE;
    g_autoptr(bson_t) document = bson_new();
    BatchWrite write = {writer, batch, tally, document, writer->record.staged_numbers};
    MongoRecord *record = &writer->record;
    if (plan_has_versions(writer->plan) && plan_stages(writer->plan))
        record->read_from = MIN(record->read_from ? record->read_from : G_MAXINT64, batch_earliest(batch));
    /* Plain inserts are not fenced, so they are only for rows that no later read of this mode removes. */
    gboolean fills =
        writer->plan->reading != READING_NONE && record->filling && writer_stages_final_rows(writer);
    if (plan_stages(writer->plan) || !writer->plan->key || fills)
        return insert_rows(&write, error);
    return plan_has_versions(writer->plan) && writer->plan->apply == APPLY_MERGE
               ? apply_newest(&write, error)
               : apply_in_order(&write, FALSE, error);
}
