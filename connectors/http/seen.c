#include "connectors/http/seen.h"

#include <sodium.h>

enum { PAGES_REMEMBERED = 4, FEWEST_REMEMBERED = 256, MOST_SAVED = 512 };

static guint64 hash_of(const Slice *slice)
{
    static const guchar SALT[crypto_shorthash_KEYBYTES];
    guint64 hash;
    crypto_shorthash((guchar *)&hash, (const guchar *)slice->text, slice->length, SALT);
    return hash;
}

/* Fields of the key that the record lacks come from its parent, and are the same throughout the list. */
static guint64 hash_of_key(const Slice *record, GStrv key)
{
    guint64 hash = 0;
    FOR_EACH_STRING(name, key) {
        const Slice *part = slice_find(record, name);
        hash = part ? hash * 31 + hash_of(part) : hash;
    }
    return hash;
}

guint64 record_key_hash(const Slice *record, GStrv key)
{
    guint64 hash = hash_of_key(record, key);
    return hash || !record ? hash : hash_of(record);
}

static GArray *load_hashes(const char *text)
{
    gsize length = 0;
    g_autofree guchar *bytes = text ? g_base64_decode(text, &length) : NULL;
    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(guint64)), bytes, length / sizeof(guint64));
}

static json_t *save_hashes(const GArray *hashes)
{
    guint count = MIN(hashes->len, MOST_SAVED);
    if (count == 0)
        return NULL;
    const guint64 *latest = &g_array_index(hashes, guint64, hashes->len - count);
    g_autofree char *text = g_base64_encode((const guchar *)latest, count * sizeof *latest);
    return json_string(text);
}

SeenRecords seen_load(const json_t *saved)
{
    return (SeenRecords){load_hashes(json_text(saved, "keys")), load_hashes(json_text(saved, "anchors")),
                         load_hashes(json_text(saved, "loose")),
                         MAX(FEWEST_REMEMBERED, json_int(saved, "most")), json_flag(saved, "forgot")};
}

json_t *seen_save(const SeenRecords *seen)
{
    return json_pack("{so* so* so* si sb}", "keys", save_hashes(seen->keys), "anchors",
                     save_hashes(seen->anchors), "loose", save_hashes(seen->unconfirmed), "most", seen->most,
                     "forgot", seen->forgot || seen->keys->len > MOST_SAVED);
}

void seen_clear(SeenRecords *seen)
{
    g_clear_pointer(&seen->keys, g_array_unref);
    g_clear_pointer(&seen->anchors, g_array_unref);
    g_clear_pointer(&seen->unconfirmed, g_array_unref);
}

/* Valid until the hashes change. */
static GHashTable *set_of(const GArray *hashes)
{
    GHashTable *set = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < hashes->len; i++)
        g_hash_table_add(set, &g_array_index(hashes, guint64, i));
    return set;
}

/* Whether it had to forget some. */
static gboolean remember(GArray *hashes, const GArray *more, guint most)
{
    g_array_append_vals(hashes, more->data, more->len);
    if (hashes->len <= most)
        return FALSE;
    g_array_remove_range(hashes, 0, hashes->len - most);
    return TRUE;
}

int seen_find_anchor(const SeenRecords *seen, const GPtrArray *records)
{
    g_autoptr(GHashTable) anchors = set_of(seen->anchors);
    FOR_EACH(const Slice, record, records)
        if (g_hash_table_contains(anchors, &(guint64){hash_of(record)}))
            return (int)record_index;
    return -1;
}

void seen_add(SeenRecords *seen, const GPtrArray *records, gboolean unconfirmed)
{
    g_autoptr(GArray) texts = load_hashes(NULL);
    FOR_EACH(const Slice, record, records)
        g_array_append_vals(texts, &(guint64){hash_of(record)}, 1);
    seen->most = MAX(seen->most, PAGES_REMEMBERED * records->len);
    remember(unconfirmed ? g_array_set_size(seen->unconfirmed, 0) : seen->anchors, texts, seen->most);
}

void seen_confirm(SeenRecords *seen)
{
    remember(seen->anchors, seen->unconfirmed, seen->most);
    g_array_set_size(seen->unconfirmed, 0);
}

void seen_drop_repeats(SeenRecords *seen, GPtrArray *records, GStrv key, gboolean overlaps)
{
    g_autoptr(GHashTable) known = set_of(seen->keys);
    g_autoptr(GArray) fresh = load_hashes(NULL);
    FOR_EACH(const Slice, record, records) {
        guint64 hash = record_key_hash(record, key);
        if (g_hash_table_contains(known, &hash) && (overlaps || hash_of_key(record, key)))
            continue;
        records->pdata[fresh->len] = (gpointer)record;
        g_array_append_val(fresh, hash);
    }
    g_ptr_array_set_size(records, (gint)fresh->len);
    seen->forgot |= remember(seen->keys, fresh, seen->most);
}
