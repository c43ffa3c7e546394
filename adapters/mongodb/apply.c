/* Compares rows with the stored ones, a set of distinct keys at a time, and writes what differs. */
#include "adapters/mongodb/writer.h"

enum { MOST_ROWS = 2000, MOST_BYTES = 2 << 20, LARGEST_DOCUMENT = 16 << 20 };

/* A waiting row, and what is stored for its key. */
typedef struct {
    Row row;
    bson_value_t *values;
    bson_t *stored; /* the key's document, or its newest */
    gint64 highest_version;
    gboolean seen; /* some stored version is the same */
    StoredSpan known;
    gboolean records_span;

    bson_t *replacement; /* to write */
    gboolean removes;
} Entry;

struct Applier {
    MongoWriter *writer;
    Tally *tally;
    GPtrArray *entries;
    GHashTable *by_key;
    gsize bytes;
    Look look;
    gpointer context;
};

static void entry_free(gpointer data)
{
    Entry *entry = data;
    bson_destroy(entry->row.document);
    bson_value_destroy(&entry->row.key);
    bson_destroy(entry->stored);
    bson_destroy(entry->replacement);
    g_free(entry->values);
    g_free(entry);
}

Applier *applier_new(MongoWriter *writer, Tally *tally)
{
    Applier *applier = g_new(Applier, 1);
    *applier = (Applier){writer, tally, g_ptr_array_new_with_free_func(entry_free),
                         .by_key = g_hash_table_new(mongo_key_hash, mongo_key_equal)};
    return applier;
}

Applier *applier_new_looking(MongoWriter *writer, Look look, gpointer context)
{
    Applier *applier = applier_new(writer, NULL);
    applier->look = look;
    applier->context = context;
    return applier;
}

void applier_free(Applier *applier)
{
    g_hash_table_unref(applier->by_key);
    g_ptr_array_unref(applier->entries);
    g_free(applier);
}

static gboolean is_marked(const bson_t *document)
{
    return member_int(document, COLUMN_DELETED_AT) != 0;
}

static gboolean is_stored_as(const MongoWriter *writer, const Entry *entry, const bson_t *stored)
{
    return stored && !mongo_is_being_removed(stored) && is_marked(stored) == entry->row.version.deleted &&
           row_is_stored_as(writer, entry->values, stored);
}

static Entry *entry_of(const Applier *applier, const bson_t *document)
{
    bson_value_t key = member_value(document, "_id.k");
    key = mongo_plain_key(key.value_type == BSON_TYPE_EOD ? member_value(document, "_id") : key);
    return g_hash_table_lookup(applier->by_key, &key);
}

static gboolean note_stored(gpointer context, const bson_t *document, G_GNUC_UNUSED GError **error)
{
    const Applier *applier = context;
    Entry *entry = entry_of(applier, document);
    if (!entry)
        return TRUE;
    gint64 version = MAX(1, member_int(document, COLUMN_VERSION));
    int order = entry->stored ? row_order(applier->writer, document, entry->stored) : 1;
    if (order > 0 || (order == 0 && version > member_int(entry->stored, COLUMN_VERSION))) {
        bson_destroy(entry->stored);
        entry->stored = bson_copy(document);
    }

    entry->highest_version = MAX(entry->highest_version, version);
    entry->seen = entry->seen || (plan_has_versions(applier->writer->plan) &&
                                  is_stored_as(applier->writer, entry, document));
    return TRUE;
}

static gboolean note_span(gpointer applier, const bson_t *document, G_GNUC_UNUSED GError **error)
{
    Entry *entry = entry_of(applier, document);
    if (entry)
        entry->known = span_from_document(document);
    return TRUE;
}

static gboolean look_up(Applier *applier, GError **error)
{
    const MongoWriter *writer = applier->writer;
    g_autoptr(bson_t) keys = bson_new();
    FOR_EACH(const Entry, entry, applier->entries) {
        char digits[16];
        const char *index;
        bson_uint32_to_string(entry_index, &index, digits, sizeof digits);
        BSON_APPEND_VALUE(keys, index, &entry->row.key);
    }
    g_autoptr(bson_t) first = BCON_NEW("_id", "{", "$in", BCON_ARRAY(keys), "}");
    g_autoptr(bson_t) later = BCON_NEW("_id.k", "{", "$in", BCON_ARRAY(keys), "}");
    return mongo_find(writer->mongo, writer->into, first, note_stored, applier, error) &&
           (writer->plan->apply == APPLY_MERGE ||
            mongo_find(writer->mongo, writer->into, later, note_stored, applier, error)) &&
           (!plan_has_versions(writer->plan) ||
            mongo_find(writer->mongo, writer->versions, first, note_span, applier, error));
}

static gboolean is_partial(const MongoWriter *writer, const Entry *entry)
{
    for (gsize i = 0; i < schema_width(writer->schema); i++)
        if (entry->values[2 * i].value_type == BSON_TYPE_UNDEFINED)
            return TRUE;
    return FALSE;
}

static gboolean wants_update(const MongoWriter *writer, const Entry *entry)
{
    const Row *row = &entry->row;
    if (mongo_is_being_removed(entry->stored))
        return TRUE;
    if (!row->document)
        return !is_marked(entry->stored);
    gboolean is_lower =
        writer->plan->keeps_higher_cursor && row_order(writer, row->document, entry->stored) < 0;
    gboolean stays = !is_marked(entry->stored) && (writer->plan->on_match == MATCH_KEEP || is_lower);
    return !stays && !is_stored_as(writer, entry, entry->stored);
}

static void prepare_current(const MongoWriter *writer, Entry *entry)
{
    const Row *row = &entry->row;
    gboolean marks =
        row->document ? writer->plan->deletes == DELETES_MARK : writer->plan->missing == MISSING_MARK;
    if (row->version.deleted && !marks) {
        entry->removes = entry->stored != NULL;
        return;
    }
    if (entry->stored ? !wants_update(writer, entry) : row->version.deleted && is_partial(writer, entry))
        return;
    entry->replacement = mongo_with_id(entry->stored ? member_value(entry->stored, "_id") : row->key);
    row_append(writer, entry->replacement, entry->values, entry->stored,
               writer->plan->on_match != MATCH_REPLACE || !row->document);
    gint64 before = entry->stored ? member_int(entry->stored, COLUMN_SYNCED_AT) : 0;
    row_append_metadata(writer, entry->replacement, MAX(writer->now, before + 1), row->version.deleted);
}

static void append_version_id(const MongoWriter *writer, const Entry *entry)
{
    gboolean event = writer->target->lane == LANE_EVENTS && !entry->row.batch->settles_doubts;
    if (!event && !entry->stored) {
        BSON_APPEND_VALUE(entry->replacement, "_id", &entry->row.key);
        return;
    }
    g_autofree char *event_id = event ? row_event_id(writer, &entry->row) : NULL;
    bson_t id;
    BSON_APPEND_DOCUMENT_BEGIN(entry->replacement, "_id", &id);
    BSON_APPEND_VALUE(&id, "k", &entry->row.key);
    if (event) {
        BSON_APPEND_UTF8(&id, "n", event_id);
    } else {
        bson_oid_t fresh;
        bson_oid_init(&fresh, NULL);
        BSON_APPEND_OID(&id, "n", &fresh);
    }
    bson_append_document_end(entry->replacement, &id);
}

/* A row is added when it differs from its key's newest. One that arrives late goes below that, if there is
 * one. */
static void prepare_version(const MongoWriter *writer, Entry *entry, gboolean current)
{
    const Row *row = &entry->row;
    gboolean is_alone = !entry->stored && !writer->plan->whole;
    if (!row->is_new && (current ? is_stored_as(writer, entry, entry->stored) : entry->seen || is_alone))
        return;
    gint64 version = entry->highest_version + 1;
    if (plan_has_versions(writer->plan) && row->document)
        version = !entry->stored ? row->version.earliest
                  : current      ? MAX(row->version.earliest, version)
                                 : MIN(row->version.earliest, entry->highest_version - 1);
    entry->replacement = bson_new();
    append_version_id(writer, entry);
    row_append(writer, entry->replacement, entry->values, current ? entry->stored : NULL, FALSE);
    row_append_metadata(writer, entry->replacement, writer->now, row->version.deleted);
    BSON_APPEND_INT64(entry->replacement, COLUMN_VERSION, version);
}

/* Whether the row may become current. */
static gboolean judge(const MongoWriter *writer, Entry *entry)
{
    const Row *row = &entry->row;
    entry->records_span = TRUE;
    if (!row->document) {
        order_note_absence(&entry->known.span, row->version.earliest);
        return TRUE;
    }
    gboolean live = entry->stored && !is_marked(entry->stored);
    gboolean agrees = row->version.deleted ? !live : is_stored_as(writer, entry, entry->stored);
    Judging judging =
        record_judging(&writer->record.base, writer->plan, row->batch && row->batch->settles_doubts);
    Presence presence = live ? PRESENCE_LIVE : entry->stored ? PRESENCE_MARKED : PRESENCE_NONE;
    Verdict verdict = order_judge(&judging, &row->version, presence, agrees, &entry->known.span);
    entry->records_span = verdict != VERDICT_OLDER;
    return verdict == VERDICT_CURRENT;
}

static void prepare(const MongoWriter *writer, Entry *entry)
{
    gboolean current = !plan_has_versions(writer->plan) || judge(writer, entry);
    if (writer->plan->apply != APPLY_MERGE)
        prepare_version(writer, entry, current);
    else if (current)
        prepare_current(writer, entry);
}

static gboolean refuse(const Applier *applier, Entry *entry, const char *reason, GError **error)
{
    entry->records_span = FALSE;
    if (!entry->row.document)
        return fail_as(error, ERROR_INVALID, "a row could not be marked as deleted, as %s", reason);
    return mongo_reject_row(applier->writer, &entry->row, reason, applier->tally, error);
}

static gint64 *counter(const Applier *applier, const Entry *entry)
{
    return entry->row.document ? &applier->tally->written : &applier->tally->deleted;
}

/* First, as a new row may have the value that a removed one had in a unique index. */
static gboolean write_removals(const Applier *applier, GError **error)
{
    g_autoptr(GPtrArray) removals = g_ptr_array_new_with_free_func((GDestroyNotify)bson_destroy);
    FOR_EACH(const Entry, entry, applier->entries)
        if (entry->removes) {
            g_ptr_array_add(removals, mongo_removal(applier->writer, entry->stored));
            ++*counter(applier, entry);
        }
    return mongo_remove(applier->writer, removals, error);
}

static gboolean write_replacements(const Applier *applier, GError **error)
{
    MongoWriter *writer = applier->writer;
    g_autoptr(GPtrArray) changed = g_ptr_array_new(), documents = g_ptr_array_new();
    FOR_EACH(Entry, entry, applier->entries) {
        if (!entry->replacement)
            continue;
        if (entry->replacement->len <= LARGEST_DOCUMENT) {
            g_ptr_array_add(changed, entry);
            g_ptr_array_add(documents, entry->replacement);
            ++*counter(applier, entry);
        } else if (!refuse(applier, entry, "it is larger than MongoDB's 16 MiB", error)) {
            return FALSE;
        }
    }
    g_autoptr(GArray) refusals = mongo_put(
        writer, writer->into, writer->plan->apply == APPLY_MERGE ? PUT_REPLACE : PUT_ADD, documents, error);
    for (guint i = 0; refusals && i < refusals->len; i++) {
        const Refusal *refusal = &g_array_index(refusals, Refusal, i);
        Entry *entry = changed->pdata[refusal->index];
        --*counter(applier, entry);
        if (!refuse(applier, entry, refusal->reason, error))
            return FALSE;
    }
    return refusals != NULL;
}

/* After the rows: a version that is recorded without its row would keep that row out for good. */
static gboolean write_spans(const Applier *applier, GError **error)
{
    MongoWriter *writer = applier->writer;
    g_autoptr(GPtrArray) spans = g_ptr_array_new_with_free_func((GDestroyNotify)bson_destroy);
    FOR_EACH(const Entry, entry, applier->entries)
        if (entry->records_span)
            g_ptr_array_add(spans, span_to_document(writer, &entry->row.key, &entry->known.span));
    g_autoptr(GArray) refusals = mongo_put(writer, writer->versions, PUT_REPLACE, spans, error);
    return refusals && refusals_check(refusals, error);
}

static gboolean write_entries(const Applier *applier, GError **error)
{
    MongoWriter *writer = applier->writer;
    gboolean changes = FALSE;
    FOR_EACH(Entry, entry, applier->entries) {
        prepare(writer, entry);
        changes = changes || entry->replacement || entry->removes;
    }
    return (!changes || !writer->copies_on_change || collection_copy_table(writer, error)) &&
           write_removals(applier, error) && write_replacements(applier, error) &&
           write_spans(applier, error);
}

gboolean applier_flush(Applier *applier, GError **error)
{
    if (applier->entries->len == 0)
        return TRUE;
    if (!host_check(applier->writer->mongo->host, error) || !look_up(applier, error))
        return FALSE;
    if (applier->look)
        FOR_EACH(const Entry, entry, applier->entries)
            applier->look(applier->context, &entry->row, entry->stored, entry->known.written_at,
                          is_stored_as(applier->writer, entry, entry->stored));
    gboolean ok = applier->look || write_entries(applier, error);
    g_hash_table_remove_all(applier->by_key);
    g_ptr_array_set_size(applier->entries, 0);
    applier->bytes = 0;
    return ok;
}

gboolean applier_add(Applier *applier, const Row *row, GError **error)
{
    gboolean full = applier->entries->len >= MOST_ROWS || applier->bytes >= MOST_BYTES;
    if ((full || g_hash_table_contains(applier->by_key, &row->key)) && !applier_flush(applier, error))
        return FALSE;
    Entry *entry = g_new0(Entry, 1);
    entry->row = *row;
    entry->row.document = row->document ? bson_copy(row->document) : NULL;
    bson_value_copy(&row->key, &entry->row.key);
    entry->values = mongo_row_values(applier->writer, entry->row.document);
    applier->bytes += (row->document ? row->document->len : 0) +
                      sizeof(bson_value_t) * 2 * schema_width(applier->writer->schema);
    g_ptr_array_add(applier->entries, entry);
    g_hash_table_insert(applier->by_key, &entry->row.key, entry);
    return TRUE;
}
