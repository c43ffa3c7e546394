/* _weir_tables: a document for each table, with its record and the lease that guards it. */
#include "adapters/mongodb/writer.h"
#include "core/digest.h"

enum { LEASE_WAIT = 10 * G_USEC_PER_SEC, LEASE_POLL = 20 * G_TIME_SPAN_MILLISECOND };

#define UNTIL "{'$add': ['$$NOW', %d]}"
/* A lease that a failover loses only fails the step that held it. */
#define LIGHTLY "'writeConcern': {'w': 1}"

gboolean collection_identity(const Mongo *mongo, const char *name, char **identity, GError **error)
{
    g_autoptr(bson_t) entry = mongo_describe(mongo, name, error);
    if (!entry || bson_empty(entry))
        return entry != NULL;
    const char *locale = member_text(entry, "options.collation.locale");
    /* Each of these would drop rows, or take two keys for one. */
    if (g_strcmp0(member_text(entry, "type"), "collection") != 0 || member_int(entry, "options.capped") ||
        (locale && !g_str_equal(locale, "simple")))
        return fail_as(error, ERROR_INVALID,
                       "%s is a view, a time series, capped or has a collation; choose another table", name);
    bson_value_t uuid = member_value(entry, "info.uuid");
    *identity = g_base64_encode(uuid.value.v_binary.data, uuid.value.v_binary.data_len);
    return TRUE;
}

/* A worker takes the lease from an earlier one of its own lane at once, and from any other when it ends. */
static bson_t *try_lease(const MongoWriter *writer, const char *holder, GError **error)
{
    const Target *target = writer->target;
    g_autofree char *lane = g_strjoin(" ", lane_name(target->lane), target->stream_id, target->entity, NULL);
    return mongo_ask(
        writer->mongo, error,
        "{'findAndModify': %S, 'query': {'_id': %S}, 'upsert': true, 'new': true, 'update': [{'$set': {'lease':"
        " {'$cond': [{'$or': [{'$lt': ['$lease.until', '$$NOW']},"
        "   {'$and': [{'$eq': ['$lease.lane', %S]}, {'$lte': ['$lease.fence', %d]}]}]},"
        "  {'holder': %S, 'lane': %S, 'fence': %d, 'since': '$$NOW', 'until': " UNTIL "},"
        "  {'$mergeObjects': ['$lease', {'wanted': true}]}]}}}], " LIGHTLY "}",
        writer->ledger, target->table, lane, target->fence, holder, lane, target->fence,
        (gint64)LEASE_BRIEF * 1000);
}

/* `text` is NULL for a table with no record. */
static gboolean load_record(MongoWriter *writer, const char *text, GError **error)
{
    record_load(&writer->record.base, text ? json_parse(text, strlen(text), error) : json_object());
    return writer->record.base.stored != NULL;
}

gboolean mongo_ledger_peek(MongoWriter *writer, GError **error)
{
    g_autoptr(bson_t) known =
        mongo_first(writer->mongo, writer->ledger, error, "{'$match': {'_id': %S}}", writer->target->table);
    return known && load_record(writer, member_text(known, "record"), error);
}

static bson_t *take_lease(MongoWriter *writer, GError **error)
{
    g_autofree char *holder = random_hex(16);
    for (gint64 deadline = g_get_monotonic_time() + LEASE_WAIT; g_get_monotonic_time() < deadline;) {
        g_autoptr(bson_t) reply = try_lease(writer, holder, error);
        if (reply && g_strcmp0(member_text(reply, "value.lease.holder"), holder) == 0) {
            writer->holder = g_steal_pointer(&holder);
            writer->now = member_int(reply, "value.lease.since");
            return load_record(writer, member_text(reply, "value.record"), error) ? g_steal_pointer(&reply)
                                                                                  : NULL;
        }
        if (!reply || !host_sleep(writer->mongo->host, LEASE_POLL, error))
            return NULL;
    }
    return fail_null(error, ERROR_TRANSIENT, "another worker is writing %s", writer->table);
}

/* If rows were sent after the lease was lost, nobody has compared them with what came since. */
static gboolean fail_lease_lost(MongoWriter *writer, GError **error)
{
    g_clear_pointer(&writer->holder, g_free);
    if (writer->dirty)
        mongo_run(writer->mongo, NULL,
                  "{'update': %S, 'updates': [{'q': {'_id': %S}, 'u': {'$set': {'suspect': true}}}]}",
                  writer->ledger, writer->target->table);
    return fail_as(error, ERROR_TRANSIENT, "another worker has taken over this table");
}

/* Returns the document as it was. */
static bson_t *change_held(MongoWriter *writer, const char *change, const char *concern, GError **error)
{
    g_autofree char *options = mongo_format(concern);
    g_autoptr(bson_t) reply = mongo_ask(
        writer->mongo, error,
        "{'findAndModify': %S, 'query': {'_id': %S, 'lease.holder': %S}, 'fields': {'lease': 1}, 'update': %s, %s}",
        writer->ledger, writer->target->table, writer->holder, change, options);
    if (reply && !member_text(reply, "value._id")) {
        fail_lease_lost(writer, error);
        return NULL;
    }
    writer->dirty = writer->dirty && !reply;
    return g_steal_pointer(&reply);
}

gboolean mongo_ledger_hold(MongoWriter *writer, gint64 seconds, GError **error)
{
    g_autofree char *change = mongo_format("[{'$set': {'lease.until': " UNTIL "}}]", seconds * 1000);
    g_autoptr(bson_t) before =
        host_check(writer->mongo->host, error) ? change_held(writer, change, LIGHTLY, error) : NULL;
    return before != NULL;
}

/* `unset` is the members of an $unset. */
static bson_t *store(MongoWriter *writer, const char *unset, GError **error)
{
    json_decref(record_commit(&writer->record.base));
    g_autofree char *text = json_to_text(writer->record.base.stored);
    g_autofree char *change = mongo_format("{'$set': {'record': %S}, '$unset': {%s}}", text, unset);
    return change_held(writer, change, DURABLY, error);
}

gboolean mongo_ledger_store(MongoWriter *writer, GError **error)
{
    g_autoptr(bson_t) before = store(writer, "", error);
    return before != NULL;
}

gboolean mongo_ledger_commit(MongoWriter *writer, const Advance *advance, gboolean clears_suspicion,
                             GError **error)
{
    if (advance)
        record_advance(&writer->record.base, advance);
    g_autoptr(bson_t) before =
        store(writer, clears_suspicion ? "\"lease\": 1, \"suspect\": 1" : "\"lease\": 1", error);
    if (!before)
        return FALSE;
    g_clear_pointer(&writer->holder, g_free);
    /* A long load would otherwise take the lease back before the other lane looks again. */
    return !member_int(before, "value.lease.wanted") ||
           host_sleep(writer->mongo->host, (gint64)2 * LEASE_POLL, error);
}

void mongo_ledger_release(MongoWriter *writer)
{
    if (writer->holder)
        bson_destroy(change_held(writer, "{\"$unset\": {\"lease\": 1}}", LIGHTLY, NULL));
    g_clear_pointer(&writer->holder, g_free);
}

gboolean mongo_ledger_lease(MongoWriter *writer, gboolean *suspect, GError **error)
{
    g_autoptr(bson_t) reply = take_lease(writer, error);
    g_clear_pointer(&writer->identity, g_free);
    if (!reply || !collection_identity(writer->mongo, writer->table, &writer->identity, error))
        return FALSE;
    /* A swap that was cut short may or may not have happened. */
    if (writer->identity && g_strcmp0(writer->record.next_identity, writer->identity) == 0)
        member_set_text(&writer->record.base.identity, writer->identity);
    if (suspect)
        *suspect = member_int(reply, "value.suspect") != 0;
    return TRUE;
}

gboolean mongo_ledger_begin(MongoWriter *writer, GError **error)
{
    return mongo_ledger_lease(writer, NULL, error) &&
           record_check_held(&writer->record.base, writer->target, writer->identity, error);
}
