#include "streams/run/claim.h"

#include "core/cron.h"
#include "streams/run/recognise.h"
#include "streams/store/catalogs.h"
#include "streams/store/owners.h"

Applicant applicant_of(const Store *store, const Stream *stream)
{
    return (Applicant){.installation = store->installation,
                       .copy = store->copy,
                       .flow = stream->slug,
                       .controller = g_get_host_name(),
                       .now = g_get_real_time()};
}

/* ERROR_DENIED is the connection's trouble and not one table's, so nothing is set aside for it. */
gboolean claim_check_writable(Store *store, const char *connection_id, GError **error)
{
    g_autoptr(ConnectionFacts) connection = connection_facts(store, connection_id, error);
    if (!connection || !connection->read_only)
        return connection != NULL;
    fail_as(error, ERROR_DENIED, READ_ONLY_MESSAGE, connection->name);
    return fail_because(error, REASON_READ_ONLY);
}

static gboolean reads_table(const Flow *flow, const Entity *entity, const Catalog *catalog,
                            const Target *target)
{
    g_autofree char *name = g_strconcat(target->schema, ".", target->table, NULL);
    g_autoptr(json_t) selection = flow_selection(flow);
    FOR_EACH_JSON(written, selection) {
        const Entity *selected = catalog_find(catalog, json_string_value(written));
        if (selected && g_str_equal(selected->name, name))
            return TRUE;
    }
    const Entity *found = selection ? NULL : catalog_find(catalog, name);
    return g_str_equal(entity->name, name) || (found && !entity_is_a_copy(found));
}

static gboolean check_not_own_source(Store *store, const Stream *stream, const Entity *entity,
                                     const Target *target, GError **error)
{
    if (flow_is_query(stream->flow))
        return TRUE;
    g_autoptr(ConnectionFacts) source = connection_facts(store, stream->source_id, error);
    return source &&
           (!reads_table(stream->flow, entity, connection_catalog(source, stream->flow), target) ||
            fail_as(error, ERROR_INVALID,
                    "`%s.%s` is a table that this flow reads, since its source and its destination lead to"
                    " one database; set another `destination.table.schema`",
                    target->schema, target->table));
}

static gint64 next_poll(const Flow *flow, const Mapping *mapping, gint64 now)
{
    const char *cron = json_text(mapping->layout, "poll");
    cron = cron ? cron : flow_text(flow, "live.poll");
    return cron && !g_str_equal(cron, "off") ? cron_next_instant(cron, flow_text(flow, "live.timezone"), now)
                                             : 0;
}

/* The source for which a person has allowed this claim, or NULL. */
static const json_t *takeover_of(const LiveStream *live, const Target *target)
{
    const json_t *source = json_object_get(json_object_get(live->entities, target->entity), "takeover");
    return json_is_object(source) ? source : NULL;
}

gboolean claim_prepare(Links *links, const LiveStream *live, const Mapping *mapping, const Entity *entity,
                       Target *target, GError **error)
{
    links_turn_to(links, SIDE_SOURCE);
    const json_t *source = recognise_source(links, error);
    links_turn_to(links, source ? SIDE_DESTINATION : SIDE_SOURCE);
    const json_t *destination = source ? recognise_destination(links, error) : NULL;
    if (!destination || (landmarks_same_database(source, destination) &&
                         !check_not_own_source(links->store, live->stream, entity, target, error)))
        return FALSE;
    const json_t *confirmed = takeover_of(live, target);
    Applicant *applicant = &target->applicant;
    *applicant = applicant_of(links->store, live->stream);
    applicant->source = source;
    applicant->next_poll = next_poll(live->stream->flow, mapping, applicant->now);
    applicant->takes_over = confirmed && landmarks_same_source(confirmed, source);
    return TRUE;
}

gboolean claim_settle(Store *store, const LiveStream *live, const Target *target, GError **error)
{
    return !takeover_of(live, target) ||
           takeover_use_up(store, target->stream_id, target->entity, target->fence, error);
}
