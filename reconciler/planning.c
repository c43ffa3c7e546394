/* Gathers what the planner needs to know: the running streams, connections, catalogs and counts. */
#include "reconciler/connectors/changes.h"
#include "reconciler/internal.h"
#include "streams/run/dispatch.h"
#include "streams/run/recognise.h"
#include "streams/store/catalogs.h"

enum { CATALOG_SECONDS = 20 };

gboolean catch_up_with_state(Reconciler *reconciler, WorkspaceState *state, GError **error)
{
    if (!workspace_state_load(reconciler->store, state, error))
        return FALSE;
    if (reconciler->streams && reconciler->streams_version == state->version)
        return TRUE;
    /* Streams that are newer than the version make an apply start over, so they need no snapshot. */
    g_clear_pointer(&reconciler->streams, g_hash_table_unref);
    reconciler->streams = streams_load(reconciler->store, error);
    reconciler->streams_version = state->version;
    return reconciler->streams != NULL;
}

/* The slugs of the streams whose file has changed or gone. */
static json_t *streams_in_question(GHashTable *streams, const GPtrArray *files)
{
    json_t *slugs = json_array();
    g_autoptr(GHashTable) settled = g_hash_table_new(NULL, NULL);
    FOR_EACH(const FlowFile, file, files) {
        const Stream *stream = file->slug ? g_hash_table_lookup(streams, file->slug) : NULL;
        if (stream && g_str_equal(stream->blob, file->blob))
            g_hash_table_add(settled, (gpointer)stream);
    }
    GHashTableIter each;
    Stream *stream;
    for (g_hash_table_iter_init(&each, streams); g_hash_table_iter_next(&each, NULL, (gpointer *)&stream);)
        if (!g_hash_table_contains(settled, stream))
            json_array_append_new(slugs, json_string(stream->slug));
    return slugs;
}

static gboolean knows_connections(const Facts *facts, GHashTable *streams, const json_t *slugs,
                                  GError **error)
{
    FOR_EACH_JSON(slug, slugs) {
        const Stream *stream = g_hash_table_lookup(streams, json_string_value(slug));
        if (!g_hash_table_contains(facts->connections, stream->source_id) ||
            !g_hash_table_contains(facts->connections, stream->destination_id))
            return fail_as(error, ERROR_CONFLICT, "the streams changed meanwhile; try again");
    }
    return TRUE;
}

Plan *plan_with_facts(Reconciler *reconciler, const Contents *contents, const WorkspaceState *state,
                      Facts *facts, GError **error)
{
    g_autoptr(json_t) slugs = streams_in_question(reconciler->streams, contents->files);
    facts->held = json_incref(state->held);
    facts->tables = streams_tables(reconciler->store, slugs, error);
    gboolean ok = facts->tables && facts_load_connections(reconciler->store, facts, error) &&
                  knows_connections(facts, reconciler->streams, slugs, error) &&
                  facts_compare_connectors(facts, reconciler->store, contents->connectors, error);
    return ok ? plan_make(contents->files, reconciler->streams, facts) : NULL;
}

static void add_in_question(json_t *sources, const char *name, const char *database, gboolean is_read)
{
    if (!json_object_get(sources, name))
        json_object_set_new(sources, name, json_object());
    json_t *databases = json_object_get(sources, name);
    database = database ? database : "";
    json_object_set_new(databases, database, json_boolean(is_read || json_flag(databases, database)));
}

json_t *sources_in_question(const Reconciler *reconciler, const GPtrArray *files)
{
    json_t *sources = json_object();
    FOR_EACH(const FlowFile, file, files) {
        const Flow *flow = file->flow;
        if (!flow || !plan_needs_file(file, reconciler->streams))
            continue;
        if (!flow_is_query(flow))
            add_in_question(sources, flow_text(flow, "source.connection_id"),
                            flow_text(flow, "source.database"), TRUE);
        add_in_question(sources, flow_text(flow, "destination.connection_id"),
                        flow_text(flow, "destination.database_name"), FALSE);
    }
    return sources;
}

/* Runs keep landmarks up to date, so a plan looks only for those that nothing has needed yet. */
static void refresh_one(Links *links, const ConnectionFacts *connection, const char *database,
                        gboolean is_read, gint64 recently)
{
    const char *named = *database ? database : NULL;
    if (is_read && !catalog_refresh(links, connection->id, named, -recently, NULL))
        return;
    if (connection->can_write && !json_object_get(connection->landmarks, database) &&
        !recognise_database(links, connection->id, named, NULL))
        links_close(links);
}

void sources_refresh(Reconciler *reconciler, const json_t *sources, gint64 recently)
{
    g_auto(Facts) facts = {0};
    if (json_object_size(sources) == 0 || !facts_load_connections(reconciler->store, &facts, NULL))
        return;
    g_autoptr(Links) links = links_new_for(reconciler->store, CATALOG_SECONDS);
    const char *name, *database;
    json_t *databases, *is_read;
    json_object_foreach((json_t *)sources, name, databases) {
        g_autoptr(ConnectionFacts) connection = facts_connection(&facts, name);
        json_object_foreach(databases, database, is_read)
            if (connection && host_check(&reconciler->host, NULL) && host_check(&links->source_host, NULL))
                refresh_one(links, connection, database, json_is_true(is_read), recently);
    }
}

gboolean sources_refresh_for(Reconciler *reconciler, const GPtrArray *files, GError **error)
{
    g_auto(WorkspaceState) state = {0};
    g_mutex_lock(&reconciler->plan_lock);
    g_autoptr(json_t) sources =
        catch_up_with_state(reconciler, &state, error) ? sources_in_question(reconciler, files) : NULL;
    g_mutex_unlock(&reconciler->plan_lock);
    sources_refresh(reconciler, sources, 0);
    return sources != NULL;
}

/* `repository` is NULL when the files have all been read. */
static json_t *plan_as_json(Reconciler *reconciler, git_repository *repository, const Contents *contents,
                            const WorkspaceState *state, GError **error)
{
    g_auto(Facts) facts = {0};
    g_autoptr(Plan) plan =
        !repository || tree_read_files(repository, contents->files, reconciler->streams, error)
            ? plan_with_facts(reconciler, contents, state, &facts, error)
            : NULL;
    return plan ? plan_to_json(plan, NULL) : NULL;
}

json_t *plan_before_and_after(Reconciler *reconciler, git_repository *repository, const Contents *before,
                              const Contents *after, GError **error)
{
    g_auto(WorkspaceState) state = {0};
    g_autoptr(json_t) first = catch_up_with_state(reconciler, &state, error)
                                  ? plan_as_json(reconciler, repository, before, &state, error)
                                  : NULL;
    g_autoptr(json_t) second = first ? plan_as_json(reconciler, repository, after, &state, error) : NULL;
    return second ? json_pack("{sO sO}", "before", first, "after", second) : NULL;
}

json_t *reconciler_plan(Reconciler *reconciler, const Contents *contents, GError **error)
{
    g_auto(WorkspaceState) state = {0};
    if (!sources_refresh_for(reconciler, contents->files, error))
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reconciler->plan_lock);
    return catch_up_with_state(reconciler, &state, error)
               ? plan_as_json(reconciler, NULL, contents, &state, error)
               : NULL;
}
