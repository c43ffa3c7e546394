/* One table has one writer, and the running one keeps it. */
#include <string.h>

#include "planner/stages.h"

/* For each table that some step asks for: the slug of the stream that writes it, or NULL. */
typedef GHashTable Owners;

static Owners *find_owners(const Plan *plan, GHashTable *streams)
{
    Owners *owners = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH(const Step, step, plan->steps)
        FOR_EACH_STRING(table, step->tables)
            g_hash_table_insert(owners, (gpointer)table, NULL);
    if (g_hash_table_size(owners) == 0)
        return owners;
    GHashTableIter each;
    Stream *stream;
    for (g_hash_table_iter_init(&each, streams); g_hash_table_iter_next(&each, NULL, (gpointer *)&stream);)
        FOR_EACH_STRING(table, stream->tables)
            if (g_hash_table_contains(owners, table))
                g_hash_table_insert(owners, (gpointer)table, stream->slug);
    return owners;
}

static const char *contested_table(const Step *step, Owners *owners)
{
    FOR_EACH_STRING(table, step->tables) {
        const char *owner = g_hash_table_lookup(owners, table);
        if (owner && !(step->stream && owner == step->stream->slug))
            return table;
    }
    return NULL;
}

static void grant(const Step *step, Owners *owners)
{
    if (step->stream)
        FOR_EACH_STRING(table, step->stream->tables)
            if (g_hash_table_lookup(owners, table) == step->stream->slug)
                g_hash_table_insert(owners, (gpointer)table, NULL);
    FOR_EACH_STRING(table, step->tables)
        g_hash_table_insert(owners, (gpointer)table, step->slug);
}

static void refuse(Plan *plan, const Step *step, Owners *owners)
{
    const char *table = contested_table(step, owners);
    char *reason = g_strdup_printf("table `%s.%s` is written by flow `%s`; set another "
                                   "`destination.table.schema` or `table_name`, or a layout's `table`",
                                   step->after->schema, strrchr(table, '\x1f') + 1,
                                   (const char *)g_hash_table_lookup(owners, table));
    json_array_append_new(plan->problems,
                          problem_new(step->file, flow_file_find(step->file, "destination"), reason));
}

void claims_settle(Plan *plan, GHashTable *streams)
{
    g_autoptr(GHashTable) owners = find_owners(plan, streams);
    g_autofree gboolean *granted = g_new0(gboolean, plan->steps->len + 1);
    /* A granted step may free a table for one that was passed over. */
    for (gboolean progress = TRUE; progress;) {
        progress = FALSE;
        FOR_EACH(const Step, step, plan->steps) {
            if (granted[step_index] || (step->held && !plan->approved) || contested_table(step, owners))
                continue;
            grant(step, owners);
            progress = granted[step_index] = TRUE;
        }
    }
    g_autoptr(GPtrArray) all = g_steal_pointer(&plan->steps);
    plan->steps = g_ptr_array_new_full(all->len, (GDestroyNotify)step_free);
    for (guint i = 0; i < all->len; i++) {
        Step *step = all->pdata[i];
        if (granted[i])
            step->held = NULL;
        else if (!step->held || plan->approved)
            refuse(plan, step, owners);
        if (granted[i] || step->held)
            g_ptr_array_add(plan->steps, g_steal_pointer(&all->pdata[i]));
    }
}
