/* With no key that is unique, a staged row is new when the source has more copies of it than the table. */
#include "adapters/mongodb/writer.h"
#include "core/schema/checkpoint.h"
#include "core/strv.h"

enum { MOST_WRITES = 5000, MOST_BYTES = 4 << 20 };

static gboolean is_added(const MongoWriter *writer, guint column)
{
    return strv_has(writer->plan->added, schema_column(writer->schema, column)->name);
}

/* An expression for the values by which rows are told apart. */
static char *values_expression(const MongoWriter *writer)
{
    GString *values = g_string_new("[0");
    for (guint i = 0; i < schema_width(writer->schema); i++) {
        const Field *field = &writer->fields[i];
        if (is_added(writer, i))
            continue;
        if (field->type == TYPE_TEXT) /* which may have been widened from a number */
            mongo_append(values, ", {'$convert': {'input': %F, 'to': 'string', 'onError': %F}}", field->name,
                         field->name);
        else
            mongo_append(values, ", %F, %F", field->name, field->micros_name);
    }
    return g_string_free(g_string_append_c(values, ']'), FALSE);
}

/* A filter for the stored rows that could equal a staged one. */
static char *nearby_rows(const MongoWriter *writer, GError **error)
{
    int cursor = schema_index(writer->schema, writer->plan->cursor);
    if (cursor < 0 || is_added(writer, cursor))
        return g_strdup("{}");
    const char *name = writer->fields[cursor].name;
    g_autoptr(bson_t) lowest = mongo_first(writer->mongo, writer->stage, error,
                                           "{'$group': {'_id': 0, 'value': {'$min': %F}}}", name);
    if (!lowest)
        return NULL;
    bson_type_t type = member_value(lowest, "value").value_type;
    if (type != BSON_TYPE_DATE_TIME && type != BSON_TYPE_INT64)
        return g_strdup("{}");
    return mongo_format(type == BSON_TYPE_INT64 ? "{%S: {'$not': {'$lt': %d}}}"
                                                : "{%S: {'$not': {'$lt': %T}}}",
                        name, member_int(lowest, "value"));
}

/* Gives, in order of arrival, the staged rows that have a stored copy, named by _weir_copy, or the others. */
static char *pairing(const MongoWriter *writer, const char *nearby, gboolean paired)
{
    g_autofree char *values = values_expression(writer);
    return mongo_format(
        "{'$project': {'values': %s, 'staged': '$_id'}},"
        " {'$unionWith': {'coll': %S, 'pipeline': [{'$match': %s}, {'$project': {'values': %s,"
        "  'copies': {'$cond': ['$" COLUMN_DELETED_AT "', -1, 1]},"
        "  'held': {'$cond': ['$" COLUMN_DELETED_AT "', '$$REMOVE', '$_id']}}}]}},"
        " {'$group': {'_id': '$values', 'staged': {'$push': '$staged'}, 'copies': {'$sum': '$copies'},"
        "  'held': {'$push': %s}}},"
        " {'$project': {'_id': 0}}, {'$unwind': {'path': '$staged', 'includeArrayIndex': 'place'}},"
        " {'$match': {'$expr': {%S: ['$place', '$copies']}}},"
        " {'$project': {'staged': 1, 'place': 1, 'held': {'$arrayElemAt': ['$held', '$place']}}}, {'$sort': {'staged': 1}},"
        " {'$lookup': {'from': %S, 'localField': 'staged', 'foreignField': '_id', 'as': 'row'}},"
        " {'$replaceWith': {'$mergeObjects': [{'$first': '$row'}, {'_weir_copy': '$held', '_weir_place': '$place'}]}}",
        values, writer->into, nearby, values, paired ? "\"$held\"" : "\"$$REMOVE\"", paired ? "$lt" : "$gte",
        writer->stage);
}

typedef struct {
    MongoWriter *writer;
    Tally *tally;
    Bulk *bulk;
    gsize bytes;
    GPtrArray *inserted; /* a document for each write, unless they are updates */
} Appending;

static gboolean send_writes(Appending *appending, GError **error)
{
    MongoWriter *writer = appending->writer;
    g_autoptr(Bulk) bulk = g_steal_pointer(&appending->bulk);
    if (!bulk || !mongo_ledger_hold(writer, LEASE_LONG, error))
        return !bulk;
    appending->bytes = 0;
    if (appending->inserted->len == 0)
        return bulk_send_all(bulk, error);
    g_autoptr(GArray) refusals = bulk_send(bulk, error);
    for (guint i = 0; refusals && i < refusals->len; i++) {
        const Refusal *refusal = &g_array_index(refusals, Refusal, i);
        Row row = {.document = appending->inserted->pdata[refusal->index]};
        if (!refusal->id_taken && !mongo_reject_row(writer, &row, refusal->reason, appending->tally, error))
            return FALSE;
    }
    appending->tally->written += refusals ? bulk->count - refusals->len : 0;
    g_ptr_array_set_size(appending->inserted, 0);
    return refusals != NULL;
}

static Bulk *bulk_of(Appending *appending)
{
    if (!appending->bulk)
        appending->bulk = bulk_new(appending->writer->mongo, appending->writer->into);
    return appending->bulk;
}

static gboolean send_if_full(Appending *appending, const bson_t *document, GError **error)
{
    appending->bytes += document->len;
    return (appending->bulk->count < MOST_WRITES && appending->bytes < MOST_BYTES) ||
           send_writes(appending, error);
}

/* Rows that are told apart by their values alone would all look new when the source gains a column. */
static gboolean fill_added_columns(gpointer context, const bson_t *document, GError **error)
{
    const MongoWriter *writer = ((Appending *)context)->writer;
    g_autofree bson_value_t *values = mongo_row_values(writer, document);
    g_autoptr(bson_t) filled = bson_new(), same = bson_new();
    for (guint i = 0; i < 2 * schema_width(writer->schema); i++) {
        if (!is_added(writer, i / 2) || values[i].value_type == BSON_TYPE_EOD)
            continue;
        const char *name = i % 2 ? writer->fields[i / 2].micros_name : writer->fields[i / 2].name;
        g_autoptr(bson_t) equal = bson_new();
        BSON_APPEND_VALUE(filled, name, &values[i]);
        BSON_APPEND_VALUE(equal, "$eq", &values[i]);
        if (!value_is_null(&values[i]))
            BSON_APPEND_DOCUMENT(same, name, equal);
    }
    if (bson_empty(filled))
        return TRUE;
    g_autoptr(bson_t) filter = mongo_with_id(member_value(document, "_weir_copy"));
    /* Only a value that the row does not have yet changes it. */
    if (!bson_empty(same)) {
        BCON_APPEND(filter, "$nor", "[", BCON_DOCUMENT(same), "]");
        BSON_APPEND_DATE_TIME(filled, COLUMN_SYNCED_AT, writer->now);
    }
    g_autoptr(bson_t) change = BCON_NEW("$set", BCON_DOCUMENT(filled));
    bulk_update(bulk_of(context), filter, change, FALSE);
    return send_if_full(context, document, error);
}

/* Two workers that go on from one checkpoint give a row the same _id, so that only one can add it. */
static char *copy_id(const MongoWriter *writer, const bson_t *columns, gint64 place)
{
    g_autofree char *done = read_checkpoint_done_text(writer->record.base.checkpoints[LANE_READS]);
    g_autofree char *start = g_strdup_printf("%s %" G_GINT64_FORMAT, done ? done : "", place);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(sum, (const guchar *)start, -1);
    g_checksum_update(sum, bson_get_data(columns), columns->len);
    return g_strndup(g_checksum_get_string(sum), 32);
}

static gboolean insert_row(gpointer context, const bson_t *document, GError **error)
{
    Appending *appending = context;
    const MongoWriter *writer = appending->writer;
    g_autofree bson_value_t *values = mongo_row_values(writer, document);
    bson_t *row = bson_new();
    row_append(writer, row, values, NULL, FALSE);
    g_autofree char *id = copy_id(writer, row, member_int(document, "_weir_place"));
    BSON_APPEND_UTF8(row, "_id", id);
    row_append_metadata(writer, row, writer->now, FALSE);
    g_ptr_array_add(appending->inserted, row);
    bulk_insert(bulk_of(appending), row);
    return send_if_full(appending, document, error);
}

static gboolean write_each(MongoWriter *writer, const char *stages, Visit visit, Tally *tally, GError **error)
{
    g_autoptr(GPtrArray) inserted = g_ptr_array_new_with_free_func((GDestroyNotify)bson_destroy);
    Appending appending = {writer, tally, .inserted = inserted};
    gboolean ok = mongo_aggregate(writer->mongo, writer->stage, stages, visit, &appending, error) &&
                  send_writes(&appending, error);
    g_clear_pointer(&appending.bulk, bulk_free);
    return ok;
}

gboolean mongo_unseen_append(MongoWriter *writer, Tally *tally, GError **error)
{
    if (writer->record.base.staged_rows == 0)
        return TRUE;
    g_autofree char *nearby = nearby_rows(writer, error);
    if (!nearby)
        return FALSE;
    g_autofree char *held = pairing(writer, nearby, TRUE);
    g_autofree char *unseen = pairing(writer, nearby, FALSE);
    if (strv_length(writer->plan->added) > 0 && !write_each(writer, held, fill_added_columns, tally, error))
        return FALSE;
    if (!writer->plan->key)
        return write_each(writer, unseen, insert_row, tally, error);
    /* With no cursor to order them, a row that went back to earlier values must be added again. */
    g_autofree char *single = mongo_format("{'$group': {'_id': '$" STAGED_KEY
                                           "', 'rows': {'$sum': 1}, 'row': {'$first': '$$ROOT'}}},"
                                           " {'$match': {'rows': 1}}, {'$replaceWith': '$row'}");
    g_autoptr(Applier) applier = applier_new(writer, tally);
    return mongo_add_rows(writer, applier, unseen, TRUE, error) &&
           (writer->plan->cursor || mongo_add_rows(writer, applier, single, FALSE, error));
}
