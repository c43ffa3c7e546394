/* Writes that the server itself refuses once the lease has passed on, however late they arrive. Each is a
 * pipeline that starts from the table's record, and yields its documents only if the lease there is still
 * this one. */
#include "adapters/mongodb/writer.h"

enum { MOST_BYTES = 8 << 20 }; /* in one request, unless it is one document */

static const char *const ACTIONS[] = {
    [PUT_REPLACE] = "'whenMatched': 'replace'",
    [PUT_ADD] = "'whenMatched': 'keepExisting'",
    [PUT_AMEND] = "'whenMatched': 'merge', 'whenNotMatched': 'discard'",
};

static bson_t *command_for(const MongoWriter *writer, const char *collection, Put put,
                           const bson_t *documents)
{
    g_autofree char *action = mongo_format(ACTIONS[put]);
    g_autoptr(bson_t) held =
        mongo_document("{'$match': {'_id': %S, 'lease.holder': %S}}", writer->target->table, writer->holder);
    g_autoptr(bson_t) merge = mongo_document("{'$merge': {'into': %S, %s}}", collection, action);
    bson_t *command = mongo_document("{'aggregate': %S, 'cursor': {}, " DURABLY "}", writer->ledger);
    /* clang-format off */
    BCON_APPEND(command, "pipeline", "[",
                BCON_DOCUMENT(held),
                "{", "$project", "{", "rows", "{", "$literal", BCON_ARRAY(documents), "}", "}", "}",
                "{", "$unwind", "$rows", "}",
                "{", "$replaceWith", "$rows", "}",
                BCON_DOCUMENT(merge), "]");
    /* clang-format on */
    return command;
}

/* Returns how many of them the array took. */
static guint fill_array(bson_t *array, const GPtrArray *documents, guint first, guint most)
{
    guint count = 0;
    for (; count < most && first + count < documents->len; count++) {
        const bson_t *document = documents->pdata[first + count];
        if (count > 0 && array->len + document->len > MOST_BYTES)
            break;
        char digits[16];
        const char *index;
        bson_uint32_to_string(count, &index, digits, sizeof digits);
        BSON_APPEND_DOCUMENT(array, index, document);
    }
    return count;
}

/* A pipeline does not say which document it failed on. The window narrows until it holds that one, and widens
 * again after it. */
GArray *mongo_put(MongoWriter *writer, const char *collection, Put put, const GPtrArray *documents,
                  GError **error)
{
    g_autoptr(GArray) refusals = g_array_new(FALSE, FALSE, sizeof(Refusal));
    for (guint done = 0, window = documents->len; done < documents->len;) {
        if (!mongo_ledger_hold(writer, plan_stages(writer->plan) ? LEASE_LONG : LEASE_BRIEF, error))
            return NULL;
        g_autoptr(bson_t) array = bson_new();
        window = fill_array(array, documents, done, window);
        g_autoptr(bson_t) command = command_for(writer, collection, put, array);
        g_autoptr(GError) failure = NULL;
        gint64 code = 0;
        writer->dirty = collection == writer->table;
        g_autoptr(bson_t) reply = mongo_attempt(writer->mongo, command, &code, &failure);
        Refusal refusal = {done, .reason = refusal_reason(code)};
        if (!reply && !refusal.reason) {
            fail_with(error, &failure);
            return NULL;
        }
        if (!reply && window > 1) {
            window /= 2;
            continue;
        }
        if (!reply)
            g_array_append_val(refusals, refusal);
        done += window;
        window *= reply ? 2 : 1;
    }
    return g_steal_pointer(&refusals);
}

bson_t *mongo_removal(const MongoWriter *writer, const bson_t *stored)
{
    bson_t *removal = mongo_with_id(member_value(stored, "_id"));
    BSON_APPEND_DATE_TIME(removal, COLUMN_SYNCED_AT, -writer->now);
    return removal;
}

gboolean mongo_is_being_removed(const bson_t *stored)
{
    return member_int(stored, COLUMN_SYNCED_AT) < 0;
}

/* A pipeline cannot delete. It gives the documents a negative _weir_synced_at, and a delete names that value,
 * which any later write of the row takes away. */
gboolean mongo_remove(MongoWriter *writer, const GPtrArray *removals, GError **error)
{
    g_autoptr(Bulk) bulk = bulk_new(writer->mongo, writer->into);
    FOR_EACH(const bson_t, removal, removals)
        bulk_delete(bulk, removal);
    g_autoptr(GArray) refusals = mongo_put(writer, writer->into, PUT_AMEND, removals, error);
    return refusals && refusals_check(refusals, error) && bulk_send_all(bulk, error);
}
