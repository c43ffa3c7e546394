#include "connectors/mysql/sort_buffer.h"

enum { GROWTH = 4, MOST_MEGABYTES = 8192 };

/* Megabytes by subject, for the few that need more than the least. It outlives sessions, since a read that
 * fails after sending rows starts again in a new one. Two sources with a table of one name share an entry,
 * which only gives one of them more than it needs. */
static GHashTable *needs;
G_LOCK_DEFINE_STATIC(needs);

static guint need_of(const char *subject)
{
    G_LOCK(needs);
    guint megabytes = needs ? GPOINTER_TO_UINT(g_hash_table_lookup(needs, subject)) : 0;
    G_UNLOCK(needs);
    return megabytes;
}

gboolean maria_fit_sort_buffer(Maria *db, const char *subject, GError **error)
{
    guint megabytes = need_of(subject);
    if (megabytes == db->sort_megabytes)
        return TRUE;
    db->sort_megabytes = megabytes;
    g_autofree char *sql =
        g_strdup_printf("SET " MARIA_SORT_BUFFER_AT_LEAST("%u"), MAX(megabytes, MARIA_LEAST_SORT_MEGABYTES));
    return maria_run(db, sql, error);
}

gboolean maria_grow_sort_buffer(const char *subject)
{
    guint megabytes = MAX(need_of(subject), MARIA_LEAST_SORT_MEGABYTES) * GROWTH;
    if (megabytes > MOST_MEGABYTES)
        return FALSE;
    G_LOCK(needs);
    if (!needs)
        needs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_insert(needs, g_strdup(subject), GUINT_TO_POINTER(megabytes));
    G_UNLOCK(needs);
    return TRUE;
}
