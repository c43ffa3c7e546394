/* The checks of a valid file that need its connections and catalog. */
#include "core/suggest.h"
#include "planner/stages.h"

typedef struct {
    const FlowFile *file;
    json_t *problems;
    gsize earlier; /* how many of them are other files' */
} Checking;

static gboolean has_enough(const Checking *checking)
{
    return json_array_size(checking->problems) - checking->earlier >= MOST_SUGGESTIONS;
}

G_GNUC_PRINTF(3, 4) static void problem(const Checking *checking, const char *key, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_array_append_new(checking->problems, problem_new(checking->file, flow_file_find(checking->file, key),
                                                          g_strdup_vprintf(format, args)));
    va_end(args);
}

static ConnectionFacts *find_connection(const Checking *checking, const Facts *facts, const char *key)
{
    const char *name = flow_text(checking->file->flow, key);
    ConnectionFacts *connection = facts_connection(facts, name);
    if (connection && !connection->lacks_connector)
        return connection;
    if (connection) {
        problem(
            checking, key,
            "`%s` is a %s connection, and that connector is not applied; add or mend connectors/%s/connector.yml",
            name, connection->connector, strchr(connection->connector, ':') + 1);
        connection_facts_unref(connection);
        return NULL;
    }
    Suggestion suggestion = {.typed = name};
    g_autoptr(GList) names = g_hash_table_get_keys(facts->connections);
    for (GList *known = names; known; known = known->next)
        suggestion_offer(&suggestion, known->data);
    g_autofree char *hint = suggestion_text(&suggestion, "; add it with `weir connection add`");
    problem(checking, key, "there is no connection `%s`%s", name, hint);
    return NULL;
}

static void check_connections(const Checking *checking, const ResolvedFlow *resolved)
{
    const ConnectionFacts *source = resolved->source, *destination = resolved->destination;
    if (!source->can_read)
        problem(checking, "source.connection_id", "`%s` is a %s connection, which is not a source",
                source->name, source->connector);
    if (!destination->can_write || destination->read_only)
        problem(checking, "destination.connection_id", "`%s` is %s, so it cannot be a destination",
                destination->name, destination->read_only ? "read-only" : "a source");
    if (flow_is_query(resolved->flow) && !source->takes_queries)
        problem(checking, "source.type", "the %s connector takes no SQL; remove `type: database`",
                source->connector);
    if (flow_flag(resolved->flow, "live.webhook") && !source->sends_webhooks)
        problem(checking, "live.webhook", "the %s connector sends no webhooks; use `live.poll`",
                source->connector);
    if (flow_flag(resolved->flow, "live.log") && flow_is_query(resolved->flow))
        problem(checking, "live.log", "a query has no log to follow; use `live.poll`");
    else if (flow_flag(resolved->flow, "live.log") && !source->has_log)
        problem(checking, "live.log", "the %s connector cannot follow a log; use `live.poll`",
                source->connector);
    if (source->takes_named_queries && !flow_list(resolved->flow, "queries"))
        problem(checking, "source.connection_id", "the %s connector reads a flow's `queries`; add one",
                source->connector);
    if (source->connector && !source->takes_named_queries && flow_list(resolved->flow, "queries"))
        problem(checking, "queries", "the %s connector takes no named queries; remove `queries`",
                source->connector);
}

static void check_known(const Checking *checking, const ResolvedFlow *resolved, const Mapping *mapping,
                        const char *key)
{
    if (mapping->entity || !resolved->catalog || !resolved->catalog->fixed)
        return;
    Suggestion suggestion = {.typed = mapping->name};
    FOR_EACH(const Entity, entity, resolved->catalog->entities)
        suggestion_offer(&suggestion, entity->name);
    g_autofree char *hint = suggestion_text(&suggestion, "; `weir connector inspect` lists them");
    problem(checking, key, "the %s connector has no entity `%s`%s", resolved->source->connector,
            mapping->name, hint);
}

static gboolean writes_own_source(const ResolvedFlow *resolved, const Mapping *mapping)
{
    if (!resolved->in_one_database || flow_is_query(resolved->flow))
        return FALSE;
    g_autofree char *written = g_strconcat(resolved->schema, ".", mapping->table, NULL);
    return resolved_flow_mapping(resolved, written) != NULL;
}

static void check_mapping(const Checking *checking, const ResolvedFlow *resolved, const Mapping *mapping,
                          GHashTable *by_table)
{
    g_autofree char *key = g_strdup_printf("entities.%s[%s]", mapping->layout ? "layouts" : "filter",
                                           mapping->written ? mapping->written : "");
    const Mapping *rival = g_hash_table_lookup(by_table, mapping->table);
    g_hash_table_insert(by_table, mapping->table, (gpointer)mapping);
    check_known(checking, resolved, mapping, key);
    if (resolved_flow_mapping(resolved, mapping->name) != mapping)
        problem(checking, key, "`%s` is selected twice, under two spellings; keep one", mapping->name);
    else if (rival)
        problem(checking, key, "`%s` and `%s` both write table `%s`; give one another `table`", rival->name,
                mapping->name, mapping->table);
    if (writes_own_source(resolved, mapping))
        problem(checking, "destination",
                "`%s.%s` is a table that this flow reads; set another "
                "`destination.table.schema`",
                resolved->schema, mapping->table);

    /* An entity that is selected only by default fails by itself, and the plan says so among its effects. */
    g_auto(Mode) mode = {0};
    g_autoptr(GError) error = NULL;
    const char *culprit;
    if (mapping->written && (!resolved_mode(resolved, mapping, &mode, &culprit, &error) ||
                             !mapping_check_columns(mapping, mapping->entity, &culprit, &error))) {
        g_autofree char *inner = g_strconcat(key, ".", culprit, NULL);
        problem(checking, inner, "%s", error->message);
    }
}

static void check_resync_scope(const Checking *checking, const ResolvedFlow *resolved)
{
    if (!resolved->selection && !resolved->catalog)
        return;
    FOR_EACH_JSON(item, flow_list(resolved->flow, "resync.entities")) {
        if (has_enough(checking))
            return;
        const char *name = json_string_value(item);
        g_autofree char *disabled_layout = g_strdup_printf("entities.layouts[%s]", name);
        if (resolved_flow_mapping(resolved, name) || json_object_get(checking->file->places, disabled_layout))
            continue;
        Suggestion suggestion = {.typed = name};
        FOR_EACH(const Mapping, mapping, resolved->mappings)
            suggestion_offer(&suggestion, mapping->name);
        g_autofree char *key = g_strdup_printf("resync.entities[%s]", name);
        g_autofree char *hint = suggestion_text(&suggestion, "; select it, or remove it here");
        problem(checking, key, "`%s` is not an entity of this flow%s", name, hint);
    }
}

ResolvedFlow *resolve_and_check(const FlowFile *file, const Facts *facts, const json_t *tables,
                                json_t *problems)
{
    Checking checking = {file, problems, json_array_size(problems)};
    g_autoptr(ConnectionFacts) source = find_connection(&checking, facts, "source.connection_id");
    g_autoptr(ConnectionFacts) destination = find_connection(&checking, facts, "destination.connection_id");
    if (!source || !destination)
        return NULL;
    g_autoptr(ResolvedFlow) resolved = resolved_flow_new(file->flow, source, destination, tables);
    g_autoptr(GHashTable) by_table = g_hash_table_new(g_str_hash, g_str_equal);
    check_connections(&checking, resolved);
    FOR_EACH(const Mapping, mapping, resolved->mappings)
        if (!has_enough(&checking))
            check_mapping(&checking, resolved, mapping, by_table);
    check_resync_scope(&checking, resolved);
    return json_array_size(problems) == checking.earlier ? g_steal_pointer(&resolved) : NULL;
}
