/* One batch into the table or its stage, with the rows that cannot be held picked out. */
#include "adapters/mongodb/writer.h"
#include "adapters/rejects.h"
#include "core/schema/rounds.h"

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
} Writing;

bson_oid_t write_staged_id(const MongoWriter *writer, gint64 number)
{
    guint64 load = json_int(writer->record, "load_started_at");
    bson_oid_t id;
    for (int i = 0; i < 6; i++) {
        id.bytes[i] = load >> (40 - 8 * i);
        id.bytes[6 + i] = (guint64)number >> (40 - 8 * i);
    }
    return id;
}

char *write_event_id(const MongoWriter *writer, const Row *row)
{
    /* A log numbers its rows itself, however they are cut into batches. */
    gboolean numbered = writer->mode->follows;
    g_autofree char *before = numbered ? NULL : json_to_text(record_checkpoint(writer->record, LANE_EVENTS));
    g_autofree char *text = g_strdup_printf(
        "%s %s %u %" G_GINT64_FORMAT " %d", writer->target.stream_id, before ? before : "",
        numbered ? row->version.ordinal : row->number, row->version.earliest, row->version.deleted);
    g_autoptr(GString) whole = g_string_new(text);
    FOR_EACH(const Column, column, row->batch->schema->columns) {
        Cell cell = batch_row(row->batch, row->number)[column_index];
        if (cell.length > 0)
            g_string_append_len(whole, batch_value(row->batch, cell), cell.length);
    }
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)whole->str, whole->len);
}

/* Returns NULL, or why the row cannot be held. Its key is valid until the next row is encoded. */
static char *encode(const Writing *writing, guint number, Row *row)
{
    MongoWriter *writer = writing->writer;
    const Batch *batch = writing->batch;
    *row = (Row){writing->document, .batch = batch, .number = number};
    if (writer->mode->versioned)
        row->version = *batch_version(batch, number);
    char *reason = reject_null_key(batch, number, writer->mode);
    if (reason)
        return reason;
    reason = g_strdup(batch_fault(batch, number));
    bson_reinit(row->document);
    const Cell *cells = batch_row(batch, number);
    for (guint i = 0; !reason && i < schema_width(batch->schema); i++) {
        const char *fault =
            mongo_encode_cell(&writer->encoder, row->document, &writer->fields[i], batch, cells[i]);
        if (fault)
            reason = g_strdup_printf("its column %s %s", schema_column(batch->schema, i)->name, fault);
    }
    if (mode_uses_key(writer->mode))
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

static void append_id(const Writing *writing, const Row *row)
{
    const MongoWriter *writer = writing->writer;
    if (mode_uses_key(writer->mode) && writer_stages_final_rows(writer)) {
        BSON_APPEND_VALUE(row->document, "_id", &row->key);
    } else if (writer->load->staged) {
        bson_oid_t id = write_staged_id(writer, writing->staged + row->number);
        BSON_APPEND_OID(row->document, "_id", &id);
    } else {
        g_autofree char *id = write_event_id(writer, row);
        BSON_APPEND_UTF8(row->document, "_id", id);
    }
}

/* Makes the row's document one that can be inserted as it is. */
static void complete(const Writing *writing, const Row *row)
{
    const MongoWriter *writer = writing->writer;
    const Mode *mode = writer->mode;
    gboolean final = writer_stages_final_rows(writer);
    if (final && mode->versioned && batch_row_is_partial(row->batch, row->number)) {
        g_autoptr(bson_t) partial = bson_copy(row->document);
        g_autofree bson_value_t *values = mongo_row_values(writer, partial);
        bson_reinit(row->document);
        row_append(writer, row->document, values, NULL, FALSE);
    }
    append_id(writing, row);
    row_append_metadata(writer, row->document, writer->now, row->version.deleted);
    if (mode->kind == TABLE_SNAPSHOTS && writer->load->staged)
        BSON_APPEND_INT64(row->document, COLUMN_SNAPSHOT, json_int(writer->record, "last_snapshot") + 1);
    else if (mode->kind == TABLE_SNAPSHOTS)
        BSON_APPEND_NULL(row->document, COLUMN_SNAPSHOT);
    else if (mode->kind == TABLE_VERSIONS && mode->key)
        BSON_APPEND_INT64(row->document, COLUMN_VERSION, 1);
    if (!final && mode->key)
        BSON_APPEND_VALUE(row->document, STAGED_KEY, &row->key);
    if (!final && mode->versioned)
        BCON_APPEND(row->document, STAGED_VERSION, "{", "earliest", BCON_INT64(row->version.earliest),
                    "latest", BCON_INT64(row->version.latest), "}");
}

static gboolean apply_rows(const Writing *writing, const GArray *numbers, GError **error)
{
    g_autoptr(Applier) applier = applier_new(writing->writer, writing->tally);
    for (guint i = 0; i < numbers->len; i++) {
        Row row;
        g_autofree char *reason = encode(writing, g_array_index(numbers, guint, i), &row);
        if (reason ? !mongo_reject_row(writing->writer, &row, reason, writing->tally, error)
                   : !applier_add(applier, &row, error))
            return FALSE;
    }
    return applier_flush(applier, error);
}

/* A stage has no unique index but _id, so a row that repeats one was staged before a crash. */
static gboolean restage_rows(const Writing *writing, const GArray *numbers, GError **error)
{
    g_autoptr(Bulk) bulk = bulk_new(writing->writer->mongo, writing->writer->stage);
    for (guint i = 0; i < numbers->len; i++) {
        Row row;
        g_free(encode(writing, g_array_index(numbers, guint, i), &row));
        complete(writing, &row);
        g_autoptr(bson_t) filter = bson_new();
        bson_value_t id = member_value(row.document, "_id");
        BSON_APPEND_VALUE(filter, "_id", &id);
        bulk_replace(bulk, filter, row.document, TRUE);
    }
    return bulk_send_all(bulk, error);
}

static gboolean settle_refusals(const Writing *writing, const GArray *sent, const GArray *refusals,
                                GError **error)
{
    MongoWriter *writer = writing->writer;
    gboolean staged = writer->load->staged, compares = !staged && mode_uses_key(writer->mode);
    g_autoptr(GArray) again = g_array_new(FALSE, FALSE, sizeof(guint));
    gint64 landed = sent->len - refusals->len;
    for (guint i = 0; i < refusals->len; i++) {
        const Refusal *refusal = &g_array_index(refusals, Refusal, i);
        guint number = g_array_index(sent, guint, refusal->index);
        if (compares || (staged && refusal->repeats)) {
            g_array_append_val(again, number);
        } else if (!refusal->id_taken) {
            Row row;
            g_free(encode(writing, number, &row));
            if (!mongo_reject_row(writer, &row, refusal->reason, writing->tally, error))
                return FALSE;
        }
    }
    if (!staged) {
        writing->tally->written += landed;
        return apply_rows(writing, again, error);
    }
    mongo_ledger_set(writer, "staged_rows", json_int(writer->record, "staged_rows") + landed + again->len);
    mongo_ledger_set(writer, "staged_numbers", writing->staged + writing->batch->rows);
    return restage_rows(writing, again, error);
}

/* For rows that are probably new, or need no comparing. */
static gboolean insert_rows(const Writing *writing, GError **error)
{
    MongoWriter *writer = writing->writer;
    g_autoptr(Bulk) bulk = bulk_new(writer->mongo, writer->load->staged ? writer->stage : writer->table);
    g_autoptr(GArray) sent = g_array_sized_new(FALSE, FALSE, sizeof(guint), writing->batch->rows);
    for (guint number = 0; number < writing->batch->rows; number++) {
        Row row;
        g_autofree char *reason = encode(writing, number, &row);
        if (reason && !mongo_reject_row(writer, &row, reason, writing->tally, error))
            return FALSE;
        if (reason)
            continue;
        complete(writing, &row);
        bulk_insert(bulk, row.document);
        g_array_append_val(sent, number);
    }
    if (!mongo_ledger_hold(writer, LEASE_BRIEF, error))
        return FALSE;
    writer->dirty = !writer->load->staged;
    g_autoptr(GArray) refusals = bulk_send(bulk, error);
    return refusals && settle_refusals(writing, sent, refusals, error);
}

static void note_earliest(MongoWriter *writer, const Batch *batch, const char *key)
{
    json_object_set_new(writer->record, key, record_earliest(writer->record, key, batch));
}

static gboolean apply_in_order(const Writing *writing, gboolean collapse, GError **error)
{
    const Mode *mode = writing->writer->mode;
    g_autoptr(GArray) numbers = g_array_sized_new(FALSE, FALSE, sizeof(guint), writing->batch->rows);
    g_autoptr(GPtrArray) rounds =
        mode->versioned ? batch_rounds(writing->batch, mode->key, collapse) : batch_one_round(writing->batch);
    FOR_EACH(const GArray, round, rounds)
        g_array_append_vals(numbers, round->data, round->len);
    return apply_rows(writing, numbers, error);
}

/* Each further version of a key costs a few requests, so only the newest are tried first. If one of them is
 * rejected, an older one may be the row to keep. */
static gboolean apply_newest(const Writing *writing, GError **error)
{
    Tally tried = {0};
    Writing trial = *writing;
    trial.tally = &tried;
    if (!apply_in_order(&trial, TRUE, error))
        return FALSE;
    writing->tally->written += tried.written;
    return tried.rejected == 0 || apply_in_order(writing, FALSE, error);
}

gboolean mongo_write_batch(MongoWriter *writer, Batch *batch, Tally *tally, GError **error)
{
    if (batch->rows == 0)
        return TRUE;
    g_autoptr(bson_t) document = bson_new();
    Writing writing = {writer, batch, tally, document, json_int(writer->record, "staged_numbers")};
    gboolean filling = writer->target.lane == LANE_READS && json_flag(writer->record, "filling");
    if (writer->mode->versioned && filling && !writer->load->compares)
        note_earliest(writer, batch, "filled_from");
    if (writer->mode->versioned && writer->load->staged)
        note_earliest(writer, batch, "read_from");
    /* Plain inserts are not fenced, so they are only for rows that no later read of this mode removes. */
    gboolean fills = filling && writer_stages_final_rows(writer) && !writer->mode->windowed;
    if (writer->load->staged || !mode_uses_key(writer->mode) || fills)
        return insert_rows(&writing, error);
    return writer->mode->versioned && mode_is_keyed(writer->mode) ? apply_newest(&writing, error)
                                                                  : apply_in_order(&writing, FALSE, error);
}
