/* How the table differs from a complete read's stage. */
#include "adapters/differences.h"
#include "adapters/mongodb/writer.h"
#include "core/strv.h"

typedef struct {
    const MongoWriter *writer;
    Differences *found;
} Comparing;

/* A document that someone else added has its key only in its fields. */
static json_t *key_texts(const MongoWriter *writer, const Row *row, const bson_t *stored)
{
    json_t *texts = mongo_key_texts(&row->key, strv_length(writer->plan->key));
    if (texts)
        return texts;
    texts = json_array();
    if (!stored)
        return texts;
    FOR_EACH_STRING(field, writer->plan->key) {
        bson_value_t value = member_value(stored, record_column(&writer->record.base, field));
        json_array_append_new(texts, mongo_value_text(&value));
    }
    return texts;
}

static char *state_of(const MongoWriter *writer, const Row *row, const bson_t *stored)
{
    g_autoptr(bson_t) both = stored ? bson_copy(stored) : bson_new();
    g_autofree bson_value_t *values = mongo_row_values(writer, row->document);
    row_append(writer, both, values, NULL, FALSE);
    return g_compute_checksum_for_data(G_CHECKSUM_MD5, bson_get_data(both), both->len);
}

/* A row that an event wrote after the read began says nothing about the read. */
static void note_difference(gpointer context, const Row *row, const bson_t *stored, gint64 written_at,
                            gboolean same)
{
    const Comparing *comparing = context;
    const MongoWriter *writer = comparing->writer;
    gboolean live = stored && !member_int(stored, COLUMN_DELETED_AT), gone = row->version.deleted;
    if ((gone ? !live : same) || written_at >= writer->record.load_started_at)
        return;
    const char *kind = gone ? "extra" : live ? "different" : "missing";
    g_autofree char *state = state_of(writer, row, stored);
    differences_count(comparing->found, kind, 1);
    differences_list(comparing->found, kind, key_texts(writer, row, stored), state);
}

json_t *mongo_compare_stage(MongoWriter *writer, guint most, GError **error)
{
    g_autoptr(Differences) found = differences_new(most);
    Comparing comparing = {writer, found};
    g_autoptr(Applier) applier = applier_new_looking(writer, note_difference, &comparing);
    gboolean ok = mongo_find_missing(writer, error) >= 0 && mongo_add_missing(writer, applier, error) &&
                  mongo_add_staged(writer, applier, error) && mongo_check_stage(writer, error);
    return ok ? differences_to_json(found) : NULL;
}
