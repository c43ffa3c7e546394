/* Where events mix with reads, a narrow collection beside the table holds each key's span. So an unchanged
 * row is not rewritten, and a deleted one stays deleted. */
#include "adapters/mongodb/writer.h"
#include "core/strv.h"

StoredSpan span_from_document(const bson_t *document)
{
    return (StoredSpan){{TRUE, member_int(document, "doubted") != 0, member_int(document, "earliest"),
                         member_int(document, "latest")},
                        member_int(document, "written_at")};
}

bson_t *span_to_document(const MongoWriter *writer, const bson_value_t *key, const Span *span)
{
    bson_t *document = mongo_with_id(*key);
    BCON_APPEND(document, "earliest", BCON_INT64(span->earliest), "latest", BCON_INT64(span->latest),
                "written_at", BCON_DATE_TIME(writer->now));
    if (span->doubted)
        BSON_APPEND_BOOL(document, "doubted", TRUE);
    return document;
}

typedef struct {
    json_t *keys;
    guint columns;
} Doubts;

static gboolean add_doubt(gpointer context, const bson_t *document, G_GNUC_UNUSED GError **error)
{
    const Doubts *doubts = context;
    bson_value_t key = member_value(document, "_id");
    json_array_append_new(doubts->keys, mongo_key_texts(&key, doubts->columns));
    return TRUE;
}

json_t *span_doubts(gpointer driver, GError **error)
{
    const MongoWriter *writer = driver;
    g_autoptr(json_t) keys = json_array();
    return mongo_aggregate(writer->mongo, writer->versions,
                           "{\"$match\": {\"doubted\": true}}, {\"$limit\": 100}", add_doubt,
                           &(Doubts){keys, strv_length(writer->plan->key)}, error)
               ? g_steal_pointer(&keys)
               : NULL;
}

gboolean span_drop_doubt(const MongoWriter *writer, const bson_value_t *key, GError **error)
{
    g_autoptr(Bulk) bulk = bulk_new(writer->mongo, writer->versions);
    g_autoptr(bson_t) filter = mongo_with_id(*key);
    g_autoptr(bson_t) change = mongo_document("{'$unset': {'doubted': 1}}");
    bulk_update(bulk, filter, change, TRUE);
    return bulk_send_all(bulk, error);
}
