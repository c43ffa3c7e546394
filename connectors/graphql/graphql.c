#include "connectors/graphql/graphql.h"

#include <string.h>

#include "connectors/graphql/pages.h"
#include "connectors/http/call.h"
#include "connectors/http/rows.h"
#include "core/error.h"
#include "core/graphql.h"
#include "core/redact.h"

/* The engine's own functions. */
static Connector engine;

static json_t *parse_headers(const char *text, Redactor *redactor, GError **error)
{
    g_autoptr(json_t) headers = text && *text ? json_loads(text, 0, NULL) : json_object();
    gboolean ok = json_is_object(headers);
    const char *name;
    json_t *value;
    json_object_foreach(headers, name, value) {
        const char *secret = json_string_value(value), *space = secret ? strrchr(secret, ' ') : NULL;
        ok = ok && secret &&
             g_regex_match_simple("^(?!host$)[a-z0-9_-]+$", name, G_REGEX_CASELESS | G_REGEX_DOLLAR_ENDONLY,
                                  0);
        redactor_add(redactor, space ? space + 1 : secret);
    }
    return ok ? g_steal_pointer(&headers)
              : fail_null(
                    error, ERROR_INVALID,
                    "setting `headers` is a JSON object of texts, such as {\"X-Api-Key\": \"…\"}, without Host");
}

static Source *open_source(const Connector *connector, const json_t *config, const char *database,
                           const Host *host, GError **error)
{
    g_autoptr(HttpSource) source = (HttpSource *)engine.open(connector, config, database, host, error);
    if (!source ||
        !(source->own_headers = parse_headers(json_text(config, "headers"), source->redactor, error)))
        return NULL;
    /* An endpoint's last slash counts. */
    g_free(source->base_url);
    source->base_url = g_strdup(json_text(config, "base_url"));
    return (Source *)g_steal_pointer(&source);
}

static gboolean check(Source *base, GError **error)
{
    HttpSource *source = (HttpSource *)base;
    RequestSpec request = *source->manifest->check;
    request.path = "";
    g_autoptr(Reply) reply =
        http_call(source, &(HttpCall){.request = &request, .scope = &source->scope}, error);
    return reply && (slice_member(reply->root, "data") ||
                     fail_as(error, ERROR_INVALID, "`base_url` does not answer as a GraphQL endpoint"));
}

static gboolean selects(const GraphqlQuery *document, const json_t *named, const char *field)
{
    g_autofree char *path = g_strconcat(json_text(named, "data_path"), ".", field, NULL);
    return graphql_selects(document, path);
}

static Entity *describe(G_GNUC_UNUSED Source *source, const char *name, const Query *query, GError **error)
{
    if (!query || !query->named)
        return fail_null(error, ERROR_NOT_FOUND, "the flow has no query `%s`", name);
    g_autoptr(GraphqlQuery) document = graphql_parse(json_text(query->named, "query"), error);
    if (!document)
        return NULL;
    g_autoptr(Entity) entity = entity_new(name);
    entity->open_columns = TRUE;
    entity->capability =
        graphql_variable(document, "since") ? CAPABILITY_FULL_SUPPORT : CAPABILITY_CLIENT_FILTER;
    entity->key = json_to_strv(query->key);
    if (!entity->key && selects(document, query->named, "id"))
        entity->key = g_strdupv((char *[]){"id", NULL});
    FOR_EACH_STRING(field, entity->key) {
        if (!selects(document, query->named, field))
            return fail_null(error, ERROR_INVALID,
                             "`%s` is part of the key of `%s`, so its query must select it", field, name);
        schema_put(entity->columns, &(Column){.name = (char *)field, .type = TYPE_TEXT});
    }
    /* A table starts with at least one column. */
    if (!entity->key)
        schema_put(entity->columns,
                   &(Column){.name = ROWS_EXTRA_COLUMN, .type = TYPE_JSON, .nullable = TRUE});
    return g_steal_pointer(&entity);
}

void graphql_hook(Connector *connector)
{
    engine = *connector;
    connector->takes_named_queries = TRUE;
    connector->open = open_source;
    connector->check = check;
    connector->describe = describe;
    connector->read = pages_read;
}
