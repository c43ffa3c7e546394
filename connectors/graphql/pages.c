#include "connectors/graphql/pages.h"

#include <string.h>

#include "connectors/http/moment.h"
#include "connectors/http/pager.h"
#include "connectors/http/rows.h"
#include "core/error.h"
#include "core/graphql.h"
#include "core/instant.h"

enum { USUAL_PAGE_ROWS = 100 };
static const gint64 OVERLAP = 15 * G_TIME_SPAN_MINUTE;

typedef struct {
    const json_t *named;
    const GraphqlQuery *document;
    json_t *variables; /* of the first request */
    Rows *rows;
    gint64 page_rows; /* 0 when the query takes no size */
    gint64 since, started;
} GraphqlRead;

static gboolean is_numeric(const json_t *variable)
{
    return g_regex_match_simple("^((big|small)?int|long|float|numeric)\\d*$", json_text(variable, "type"),
                                G_REGEX_CASELESS, 0);
}

static json_t *time_value(const json_t *variable, gint64 instant)
{
    if (is_numeric(variable))
        return json_integer(instant / G_USEC_PER_SEC);
    g_autofree char *text = instant_format(instant_whole_seconds(instant));
    gboolean is_day = g_ascii_strcasecmp(json_text(variable, "type"), "date") == 0;
    return json_stringn(text, is_day ? strlen("1970-01-01") : strlen(text));
}

static gboolean has_own_value(const GraphqlRead *reading, const char *name)
{
    return json_object_get(reading->variables, name) ||
           json_flag(graphql_variable(reading->document, name), "has_default");
}

/* A Relay connection starts with no cursor. A query that compares a column with its cursor starts below every
 * value. */
static json_t *first_cursor(const json_t *variable)
{
    if (is_numeric(variable))
        return json_integer(0);
    gboolean is_time = g_regex_match_simple("time|date", json_text(variable, "type"), G_REGEX_CASELESS, 0);
    return is_time ? time_value(variable, 0) : json_flag(variable, "required") ? json_string("") : NULL;
}

static void set_first_variables(GraphqlRead *reading)
{
    static const char *const SIZES[] = {"first", "limit", NULL};
    gint64 wanted = json_int(reading->named, "batch_size");
    FOR_EACH_STRING(name, SIZES) {
        if (graphql_variable(reading->document, name)) {
            reading->page_rows = wanted ? wanted : USUAL_PAGE_ROWS;
            json_object_set_new(reading->variables, name, json_integer(reading->page_rows));
        }
    }
    const json_t *since = graphql_variable(reading->document, "since");
    if (since && (reading->since || !has_own_value(reading, "since")))
        json_object_set_new(reading->variables, "since", time_value(since, reading->since));
    const char *cursor = graphql_cursor_variable(reading->document);
    if (cursor && !has_own_value(reading, cursor))
        json_object_set_new(reading->variables, cursor,
                            first_cursor(graphql_variable(reading->document, cursor)));
}

/* The pager keeps a cursor as text. NULL when the first page takes none. */
static json_t *cursor_for(const GraphqlRead *reading, const Pager *pager)
{
    const char *name = graphql_cursor_variable(reading->document), *token = json_string_value(pager->page);
    if (!name || !token)
        return name ? json_incref(json_object_get(reading->variables, name)) : NULL;
    json_t *number = is_numeric(graphql_variable(reading->document, name))
                         ? json_loads(token, JSON_DECODE_ANY, NULL)
                         : NULL;
    return number ? number : json_string(token);
}

/* The flow's text is only ever a placeholder's value, so `{{config.token}}` in it stays those characters. */
static json_t *body_template(const GraphqlRead *reading, json_t *values)
{
    json_t *templates = json_object(), *value;
    const char *name, *cursor = graphql_cursor_variable(reading->document);
    json_object_foreach(reading->variables, name, value) {
        g_autofree char *placeholder = g_strdup_printf("variable.%zu", json_object_size(templates));
        json_object_set(values, placeholder, value);
        json_object_set_new(templates, name, json_sprintf("{{%s}}", placeholder));
    }
    if (cursor || graphql_variable(reading->document, "offset"))
        json_object_set_new(templates, cursor ? cursor : "offset",
                            json_string(cursor ? "{{cursor}}" : "{{page}}"));
    json_object_set_new(values, "query", json_string(json_text(reading->named, "query")));
    return json_pack("{ss so}", "query", "{{query}}", "variables", templates);
}

/* A record whose time cannot be read is passed on. */
static gboolean is_unchanged(const GraphqlRead *reading, const Slice *record)
{
    static const char *const TIMES[] = {"updated_at", "updatedAt", "modified_at", NULL};
    if (!reading->since || graphql_variable(reading->document, "since"))
        return FALSE;
    Moment changed;
    FOR_EACH_STRING(name, TIMES)
        if (moment_from_any(slice_member(record, name), &changed))
            return changed.instant + changed.precision <= reading->since;
    return FALSE;
}

static gboolean check_single_page(const GraphqlRead *reading, const Pager *pager, GError **error)
{
    const char *path = json_text(reading->named, "has_next_page_path");
    const Slice *more = path ? slice_find(pager->reply->root, path) : NULL;
    gboolean is_cut = slice_is(more, SLICE_BOOL)
                          ? slice_is_true(more)
                          : reading->page_rows && pager->records->len >= reading->page_rows;
    return !is_cut ||
           fail_as(error, ERROR_INVALID,
                   "there are more rows than one reply holds; page the query with $after or $offset");
}

static gboolean read_pages(GraphqlRead *reading, Pager *pager, json_t *values, GError **error)
{
    while (pager_has_more(pager)) {
        json_object_set_new(values, "cursor", cursor_for(reading, pager));
        if (!pager_next(pager, error) ||
            (!pager->listing->paging && !check_single_page(reading, pager, error)))
            return FALSE;
        reading->started = reading->started ? reading->started : pager->reply->span.earliest;
        FOR_EACH(const Slice, record, pager->records)
            if (!is_unchanged(reading, record))
                rows_add(reading->rows, record, NULL);
        if (!rows_checkpoint(
                reading->rows,
                json_pack("{so sI}", "pages", pager_position(pager), "started", (json_int_t)reading->started),
                error))
            return FALSE;
    }
    return TRUE;
}

static gboolean read_query(GraphqlRead *reading, HttpSource *source, const ReadRequest *request,
                           GError **error)
{
    const json_t *named = reading->named;
    gboolean by_cursor = graphql_cursor_variable(reading->document) != NULL;
    PagingSpec paging = {.kind = by_cursor ? PAGING_TOKEN : PAGING_OFFSET,
                         .next = json_text(named, "cursor_path"),
                         .more = json_text(named, "has_next_page_path"),
                         .total = json_text(named, "total_count_path")};
    g_autoptr(json_t) values = json_object();
    g_autoptr(json_t) body = body_template(reading, values);
    ListingSpec listing = {.request = {.method = METHOD_POST, .path = "", .json = body},
                           .records = json_text(named, "data_path"),
                           .paging =
                               by_cursor || graphql_variable(reading->document, "offset") ? &paging : NULL};
    Scope scope = {.outer = &source->scope, .values = values};
    g_auto(Pager) pager = pager_start(source, &listing, &scope, json_object_get(request->position, "pages"));
    pager.key = request->key;
    return read_pages(reading, &pager, values, error);
}

gboolean pages_read(Source *base, const ReadRequest *request, json_t **watermark, GError **error)
{
    const json_t *named = request->query->named, *given = json_object_get(named, "variables");
    g_autoptr(GraphqlQuery) document = graphql_parse(json_text(named, "query"), error);
    if (!document)
        return FALSE;
    g_autoptr(json_t) variables = given ? json_deep_copy(given) : json_object();
    g_autoptr(Rows) rows = rows_new(request, NULL);
    GraphqlRead reading = {named,
                           document,
                           variables,
                           rows,
                           .since = MAX(json_int(request->watermark, "time") - OVERLAP, 0),
                           .started = json_int(request->position, "started")};
    set_first_variables(&reading);
    if (!read_query(&reading, (HttpSource *)base, request, error)) {
        rows_salvage(rows);
        return FALSE;
    }
    *watermark = json_pack("{sI}", "time", (json_int_t)reading.started);
    return rows_flush(rows, error);
}
