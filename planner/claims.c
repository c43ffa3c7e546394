/* One table has one writer, and the running one keeps it. */
#include <string.h>

#include "core/strv.h"
#include "planner/stages.h"

typedef struct {
    /* For each table that some step asks for, by every claim that leads to it: where to find the slug of the
     * stream that writes it, which may be NULL. */
    GHashTable *by_claim;
    GPtrArray *slugs;
} Owners;

static void owners_clear(Owners *owners)
{
    g_hash_table_unref(owners->by_claim);
    g_ptr_array_unref(owners->slugs);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Owners, owners_clear)

static const char **owner_of(const Owners *owners, const char *claim)
{
    return g_hash_table_lookup(owners->by_claim, claim);
}

/* Every known way to the flow's destination, as [connection's id, database]. */
static json_t *ways_to(const ResolvedFlow *resolved, const Facts *facts)
{
    json_t *ways =
        json_pack("[[ss]]", resolved->destination->id, resolved->database ? resolved->database : "");
    g_autoptr(GList) connections = facts->connections ? g_hash_table_get_values(facts->connections) : NULL;
    for (GList *each = connections; each; each = each->next) {
        const ConnectionFacts *other = each->data;
        for (void *known = json_object_iter(other->landmarks); known;
             known = json_object_iter_next(other->landmarks, known)) {
            const char *database = json_object_iter_key(known);
            g_autoptr(json_t) way =
                connections_meet(resolved->destination, resolved->database, other, database)
                    ? json_pack("[ss]", other->id, database)
                    : NULL;
            json_array_append(ways, way);
        }
    }
    return ways;
}

static void add_tables(Owners *owners, const ResolvedFlow *resolved, const json_t *ways)
{
    FOR_EACH(const Mapping, mapping, resolved->mappings) {
        g_autofree char *own = table_claim(resolved, mapping);
        if (owner_of(owners, own))
            continue;
        const char **owner = g_new0(const char *, 1);
        g_ptr_array_add(owners->slugs, owner);
        FOR_EACH_JSON(way, ways) {
            char *claim = table_claim_through(json_string_value(json_array_get(way, 0)),
                                              json_string_value(json_array_get(way, 1)), resolved->schema,
                                              mapping->table);
            g_hash_table_insert(owners->by_claim, claim, owner);
        }
    }
}

static Owners find_owners(const Plan *plan, GHashTable *streams, const Facts *facts)
{
    Owners owners = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(json_t) ways_by_destination = json_object();
    FOR_EACH(const Step, step, plan->steps) {
        if (!step->after)
            continue;
        g_autofree char *key =
            table_claim_through(step->after->destination->id, step->after->database, "", "");
        if (!json_object_get(ways_by_destination, key))
            json_object_set_new(ways_by_destination, key, ways_to(step->after, facts));
        add_tables(&owners, step->after, json_object_get(ways_by_destination, key));
    }
    if (owners.slugs->len == 0)
        return owners;
    GHashTableIter each;
    Stream *stream;
    for (g_hash_table_iter_init(&each, streams); g_hash_table_iter_next(&each, NULL, (gpointer *)&stream);)
        FOR_EACH_STRING(table, stream->tables)
            if (owner_of(&owners, table))
                *owner_of(&owners, table) = stream->slug;
    return owners;
}

/* Two running streams may turn out to share a table. A step keeps what its stream has, and the runs decide.
 */
static const char *contested_table(const Step *step, const Owners *owners)
{
    FOR_EACH_STRING(table, step->tables) {
        const char *owner = *owner_of(owners, table);
        if (owner &&
            !(step->stream && (owner == step->stream->slug || strv_has(step->stream->tables, table))))
            return table;
    }
    return NULL;
}

static void grant(const Step *step, const Owners *owners)
{
    if (step->stream)
        FOR_EACH_STRING(table, step->stream->tables)
            if (owner_of(owners, table) && *owner_of(owners, table) == step->stream->slug)
                *owner_of(owners, table) = NULL;
    FOR_EACH_STRING(table, step->tables)
        *owner_of(owners, table) = step->slug;
}

static void refuse(Plan *plan, const Step *step, const Owners *owners)
{
    const char *table = contested_table(step, owners);
    char *reason = g_strdup_printf("table `%s.%s` is written by flow `%s`; set another "
                                   "`destination.table.schema` or `table_name`, or a layout's `table`",
                                   step->after->schema, strrchr(table, '\x1f') + 1, *owner_of(owners, table));
    json_array_append_new(plan->problems,
                          problem_new(step->file, flow_file_find(step->file, "destination"), reason));
}

void claims_settle(Plan *plan, GHashTable *streams, const Facts *facts)
{
    g_auto(Owners) owners = find_owners(plan, streams, facts);
    g_autofree gboolean *granted = g_new0(gboolean, plan->steps->len + 1);
    /* A granted step may free a table for one that was passed over. */
    for (gboolean progress = TRUE; progress;) {
        progress = FALSE;
        FOR_EACH(const Step, step, plan->steps) {
            if (granted[step_index] || (step->held && !plan->approved) || contested_table(step, &owners))
                continue;
            grant(step, &owners);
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
            refuse(plan, step, &owners);
        if (granted[i] || step->held)
            g_ptr_array_add(plan->steps, g_steal_pointer(&all->pdata[i]));
    }
}
