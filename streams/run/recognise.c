#include "streams/run/recognise.h"

#include "streams/store/connections.h"
#include "streams/store/owners.h"

/* Finds landmarks anew. */
typedef json_t *(*Look)(Links *links, const Reach *reach, GError **error);

static json_t *look_at_source(Links *links, G_GNUC_UNUSED const Reach *reach, GError **error)
{
    Source *source = links->source;
    const Connector *connector = source->connector;
    /* A workspace's connection may hide settings that its manifest calls plain. */
    g_autoptr(json_t) landmarks = landmarks_new(connector->name, connector->settings, links->source_config,
                                                !is_workspace_name(connector->name));
    gboolean ok = !connector->add_landmarks || connector->add_landmarks(source, landmarks, error);
    return ok ? g_steal_pointer(&landmarks) : NULL;
}

static json_t *look_at_settings(Store *store, const Adapter *adapter, const Reach *reach, GError **error)
{
    g_autoptr(json_t) config = connection_config(store, reach->connection_id, FALSE, error);
    json_t *landmarks = config ? landmarks_new(adapter->name, adapter->settings, config, FALSE) : NULL;
    if (json_text(config, "url"))
        landmarks_add_url(landmarks, json_text(config, "url"), reach->database);
    return landmarks;
}

static json_t *look_at_destination(Links *links, const Reach *reach, GError **error)
{
    const Adapter *adapter = links->destination->adapter;
    if (!adapter->add_landmarks)
        return look_at_settings(links->store, adapter, reach, error);
    g_autoptr(json_t) landmarks = landmarks_new(adapter->name, adapter->settings, NULL, FALSE);
    return adapter->add_landmarks(links->destination, landmarks, error) ? g_steal_pointer(&landmarks) : NULL;
}

static const json_t *recognise(Links *links, Reach *reach, Look look, GError **error)
{
    if (reach->landmarks)
        return reach->landmarks;
    g_autoptr(json_t) stored = landmarks_load(links->store, reach, error);
    if (!stored)
        return NULL;
    gboolean still_hold = !json_is_null(stored) && landmarks_last(stored);
    g_autoptr(json_t) found = still_hold ? json_incref(stored) : look(links, reach, error);
    if (found && (json_equal(found, stored) || landmarks_save(links->store, reach, found, error)))
        reach->landmarks = g_steal_pointer(&found);
    return reach->landmarks;
}

const json_t *recognise_source(Links *links, GError **error)
{
    return recognise(links, &links->source_reach, look_at_source, error);
}

const json_t *recognise_destination(Links *links, GError **error)
{
    return recognise(links, &links->destination_reach, look_at_destination, error);
}

gboolean recognise_database(Links *links, const char *connection_id, const char *database, GError **error)
{
    g_auto(ConnectionRow) row = {0};
    if (!connection_load(links->store, connection_id, &row, error))
        return FALSE;
    const Adapter *adapter = adapter_find(row.connector);
    if (!adapter)
        return TRUE;
    if (adapter->add_landmarks)
        return links_source(links, connection_id, database, error) && recognise_source(links, error);
    g_auto(Reach) reach = {0};
    reach_set(&reach, connection_id, row.revision, database);
    g_autoptr(json_t) found = look_at_settings(links->store, adapter, &reach, error);
    return found && landmarks_save(links->store, &reach, found, error);
}
