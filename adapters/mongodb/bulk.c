#include "adapters/mongodb/client.h"

Bulk *bulk_new(const Mongo *mongo, const char *collection)
{
    g_autoptr(mongoc_collection_t) handle = mongoc_database_get_collection(mongo->database, collection);
    g_autoptr(bson_t) options = mongo_document("{'ordered': false}");
    Bulk *bulk = g_new0(Bulk, 1);
    /* The driver's own checks refuse names that the server takes. */
    bulk->unchecked = BCON_NEW("validate", BCON_BOOL(FALSE));
    bulk->upserting = BCON_NEW("validate", BCON_BOOL(FALSE), "upsert", BCON_BOOL(TRUE));
    bulk->operation = mongoc_collection_create_bulk_operation_with_opts(handle, options);
    return bulk;
}

void bulk_free(Bulk *bulk)
{
    mongoc_bulk_operation_destroy(bulk->operation);
    bson_destroy(bulk->unchecked);
    bson_destroy(bulk->upserting);
    g_free(bulk);
}

void bulk_insert(Bulk *bulk, const bson_t *document)
{
    bulk->count++;
    mongoc_bulk_operation_insert_with_opts(bulk->operation, document, bulk->unchecked, &bulk->failure);
}

void bulk_upsert(Bulk *bulk, const bson_t *filter, const bson_t *document)
{
    bulk->count++;
    mongoc_bulk_operation_replace_one_with_opts(bulk->operation, filter, document, bulk->upserting,
                                                &bulk->failure);
}

void bulk_update(Bulk *bulk, const bson_t *filter, const bson_t *change, gboolean upsert)
{
    bulk->count++;
    mongoc_bulk_operation_update_one_with_opts(bulk->operation, filter, change,
                                               upsert ? bulk->upserting : bulk->unchecked, &bulk->failure);
}

void bulk_delete(Bulk *bulk, const bson_t *filter)
{
    bulk->count++;
    mongoc_bulk_operation_remove_one_with_opts(bulk->operation, filter, NULL, &bulk->failure);
}

const char *refusal_reason(gint64 code)
{
    switch (code) {
    case CODE_DUPLICATE_KEY:
        return "it repeats a value in a unique index of the collection";
    case CODE_INVALID_DOCUMENT:
        return "it fails the collection's validator";
    case 171:   /* CannotIndexParallelArrays */
    case 16755: /* not a geometry */
    case 16766: /* an array under a hashed index */
    case 17262: /* an unknown text language */
        return "an index of the collection cannot hold one of its values";
    case 2:     /* BadValue */
    case 15:    /* Overflow */
    case 52:    /* DollarPrefixedFieldName */
    case 55:    /* InvalidDBRef */
    case 10334: /* BSONObjectTooLarge */
        return "MongoDB cannot store a document of its size or shape";
    default:
        return NULL;
    }
}

static gboolean read_refusals(const bson_t *reply, GArray *refusals, GError **error)
{
    bson_t list, entry;
    bson_iter_t at;
    if (!member_document(reply, "writeErrors", &list) || !bson_iter_init(&at, &list))
        return TRUE;
    while (bson_iter_next(&at)) {
        const bson_value_t *value = bson_iter_value(&at);
        if (!bson_init_static(&entry, value->value.v_doc.data, value->value.v_doc.data_len))
            continue;
        gint64 code = member_int(&entry, "code");
        const char *message = member_text(&entry, "errmsg");
        const char *index = message ? strstr(message, " index: ") : NULL;
        Refusal refusal = {member_int(&entry, "index"), code == CODE_DUPLICATE_KEY,
                           code == CODE_DUPLICATE_KEY && index && g_str_has_prefix(index, " index: _id_ "),
                           refusal_reason(code)};
        if (!refusal.reason)
            return mongo_fail(&(bson_error_t){.domain = MONGOC_ERROR_SERVER, .code = code}, error);
        g_array_append_val(refusals, refusal);
    }
    return TRUE;
}

static gboolean check_reply(const Bulk *bulk, const bson_t *reply, GArray *refusals, GError **error)
{
    const bson_error_t *cause = &bulk->failure;
    gint64 unconfirmed = member_int(reply, "writeConcernErrors.0.code");
    if (unconfirmed)
        return mongo_fail(&(bson_error_t){.domain = MONGOC_ERROR_SERVER, .code = unconfirmed}, error);
    if (!read_refusals(reply, refusals, error))
        return FALSE;
    gint64 answered = refusals->len + member_int(reply, "nInserted") + member_int(reply, "nMatched") +
                      member_int(reply, "nUpserted") + member_int(reply, "nRemoved");
    if (answered == bulk->count)
        return TRUE;
    /* A refusal in one request can hide the failure of the next. */
    return cause->domain && refusals->len == 0
               ? mongo_fail(cause, error)
               : fail_as(error, ERROR_TRANSIENT, "MongoDB did not apply every write of a batch");
}

GArray *bulk_send(Bulk *bulk, GError **error)
{
    g_autoptr(GArray) refusals = g_array_new(FALSE, FALSE, sizeof(Refusal));
    if (bulk->failure.domain)
        return fail_null(error, ERROR_INVALID, "libmongoc refused a write (error %u)", bulk->failure.code);
    if (bulk->count == 0)
        return g_steal_pointer(&refusals);
    bson_t reply;
    mongoc_bulk_operation_execute(bulk->operation, &reply, &bulk->failure);
    gboolean ok = check_reply(bulk, &reply, refusals, error);
    bson_destroy(&reply);
    return ok ? g_steal_pointer(&refusals) : NULL;
}

gboolean refusals_check(const GArray *refusals, GError **error)
{
    return refusals->len == 0 || fail_as(error, ERROR_INVALID, "a row was refused, as %s",
                                         g_array_index(refusals, Refusal, 0).reason);
}

gboolean bulk_send_all(Bulk *bulk, GError **error)
{
    g_autoptr(GArray) refusals = bulk_send(bulk, error);
    return refusals && refusals_check(refusals, error);
}
