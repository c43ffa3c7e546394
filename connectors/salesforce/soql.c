#include "connectors/salesforce/soql.h"

#include <string.h>

#include "connectors/http/call.h"
#include "connectors/http/rows.h"
#include "core/error.h"
#include "core/instant.h"
#include "core/redact.h"

enum {
    MOST_PAGE_ROWS = 2000,
    MOST_PAGE_VALUES = 200000,
    LONGEST_LINK = 12000, /* a URL and its headers may have 16,384 bytes */
    LONGEST_MESSAGE = 300,
};
/* A record's time is set before its transaction commits, which may take ten minutes. */
static const gint64 OVERLAP = 15 * G_TIME_SPAN_MINUTE;
static const RequestSpec QUERY = {.path = SALESFORCE_API "/queryAll"};
static const RequestSpec COMPOSITE = {.method = METHOD_POST, .path = SALESFORCE_API "/composite"};

/* Each page is a query of its own for the ids after the last one. Unlike Salesforce's next-page links, that
 * outlives a session, so a read can go on from it. Links serve only objects that cannot be ordered. */
typedef struct {
    HttpSource *source;
    const ReadRequest *request;
    Rows *rows;
    char *select;    /* the query up to its conditions */
    char *changed;   /* the condition on time, or NULL */
    guint limit;     /* 0 when pages follow links */
    char *after_id;  /* of the last record read, or NULL */
    char *next_link; /* or NULL */
    gint64 started;  /* by Salesforce's clock */
} Scan;

static void scan_clear(Scan *scan)
{
    rows_free(scan->rows);
    g_free(scan->select);
    g_free(scan->changed);
    g_free(scan->after_id);
    g_free(scan->next_link);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scan, scan_clear)

static gboolean is_searchable(const Schema *columns, const char *name)
{
    const Column *column = schema_find(columns, name);
    return column && column->indexed;
}

const char *soql_cursor(const Schema *columns, const char *chosen)
{
    static const char *const TIMES[] = {"SystemModstamp", "LastModifiedDate", "CreatedDate", NULL};
    if (chosen && g_strv_contains(TIMES, chosen) && is_searchable(columns, chosen))
        return chosen;
    FOR_EACH_STRING(name, TIMES)
        if (is_searchable(columns, name))
            return name;
    return NULL;
}

static char *select_clause(const ReadRequest *request)
{
    GString *soql = g_string_new("SELECT");
    const char *separator = " ";
    FOR_EACH(const Column, column, request->entity->columns->columns) {
        if (schema_find(request->columns, column->name) || g_str_equal(column->name, "Id") ||
            g_str_equal(column->name, "IsDeleted")) {
            g_string_append_printf(soql, "%s%s", separator, column->name);
            separator = ",";
        }
    }
    g_string_append_printf(soql, " FROM %s", request->entity->name);
    return g_string_free(soql, FALSE);
}

static char *changed_clause(const ReadRequest *request)
{
    const char *cursor = soql_cursor(request->entity->columns, request->cursor);
    gint64 since = json_int(request->watermark, "time") - OVERLAP;
    if (!request->watermark && request->since)
        instant_parse(request->since, strlen(request->since), &since);
    g_autofree char *time = cursor && since > 0 ? instant_format(instant_whole_seconds(since)) : NULL;
    return time ? g_strdup_printf("%s >= %s", cursor, time) : NULL;
}

static char *page_link(const Scan *scan)
{
    g_autoptr(GString) soql = g_string_new(scan->select);
    if (scan->changed)
        g_string_append_printf(soql, " WHERE %s", scan->changed);
    if (scan->after_id)
        g_string_append_printf(soql, " %s Id > '%s'", scan->changed ? "AND" : "WHERE", scan->after_id);
    if (scan->limit)
        g_string_append_printf(soql, " ORDER BY Id LIMIT %u", scan->limit);
    g_autofree char *path = template_path(QUERY.path, &scan->source->plain);
    g_autofree char *escaped = g_uri_escape_string(soql->str, NULL, FALSE);
    return g_strdup_printf("%s?q=%s", path ? path : "", escaped);
}

static gboolean check_inner_reply(const HttpSource *source, const Slice *result, GError **error)
{
    g_autofree char *message = slice_to_text(slice_find(result, "0.message"));
    if (!message)
        return TRUE;
    g_autofree char *shown = redact_cut(source->redactor, message, LONGEST_MESSAGE);
    return fail_as(error, ERROR_INVALID, "%s", shown) || fail_in_request(&COMPOSITE, error);
}

/* A wide object's query is too long for a URL, so it travels in the body of a composite request. */
static Reply *ask(const Scan *scan, const Slice **result, GError **error)
{
    g_autofree char *link = scan->next_link ? g_strdup(scan->next_link) : page_link(scan);
    gboolean wide = strlen(link) > LONGEST_LINK;
    g_autoptr(json_t) body = wide ? json_pack("{s[{ss ss ss}]}", "compositeRequest", "method", "GET", "url",
                                              link, "referenceId", "page")
                                  : NULL;
    HttpCall call = {.request = wide ? &COMPOSITE : &QUERY,
                     .scope = &scan->source->scope,
                     .link = wide ? NULL : link,
                     .json = body,
                     .names_record = scan->after_id != NULL};
    g_autoptr(Reply) reply = http_call(scan->source, &call, error);
    *result = reply ? slice_find(reply->root, wide ? "compositeResponse.0.body" : NULL) : NULL;
    return reply && check_inner_reply(scan->source, *result, error) ? g_steal_pointer(&reply) : NULL;
}

static guint add_records(Scan *scan, const Slice *records, RowVersion version, const Slice **last)
{
    guint count = 0;
    FOR_EACH_SLICE(record, records) {
        version.deleted = slice_is_true(slice_member(record, "IsDeleted"));
        if (scan->request->entity->has_events || !version.deleted)
            rows_add(scan->rows, record, scan->request->entity->has_events ? &version : NULL);
        *last = record;
        count++;
    }
    return count;
}

/* Takes `next`. An id goes into the next query. */
static gboolean move_on(const Scan *scan, char **place, char *next, GError **error)
{
    gboolean usable =
        next && g_strcmp0(next, *place) != 0 &&
        (!scan->limit || g_regex_match_simple("^[A-Za-z0-9]+$", next, G_REGEX_DOLLAR_ENDONLY, 0));
    g_free(*place);
    *place = next;
    return usable ||
           fail_as(error, ERROR_TRANSIENT, "the reply says that there is more, but not how to get it");
}

static gboolean read_page(Scan *scan, gboolean *more, GError **error)
{
    const Slice *result, *last = NULL;
    g_autoptr(Reply) reply = ask(scan, &result, error);
    if (!reply)
        return FALSE;
    const Slice *records = slice_member(result, "records"), *done = slice_member(result, "done");
    if (!slice_is(records, SLICE_ARRAY) || !slice_is(done, SLICE_BOOL))
        return fail_as(error, ERROR_TRANSIENT, "the reply is not the result of a query");
    scan->started = scan->started ? scan->started : reply->span.earliest;
    guint count = add_records(scan, records, reply->span, &last);
    *more = !slice_is_true(done) || (scan->limit && count >= scan->limit);
    if (!*more)
        return TRUE;
    if (!scan->limit)
        return move_on(scan, &scan->next_link, slice_to_text(slice_member(result, "nextRecordsUrl")),
                       error) &&
               rows_checkpoint(scan->rows, NULL, error);
    return move_on(scan, &scan->after_id, slice_to_text(slice_member(last, "Id")), error) &&
           rows_checkpoint(
               scan->rows,
               json_pack("{ss sI}", "after", scan->after_id, "started", (json_int_t)scan->started), error);
}

/* Rows takes a string for a time only where it is told to. */
static GPtrArray *time_fields(const Schema *columns)
{
    GPtrArray *fields = g_ptr_array_new_with_free_func(g_free);
    FOR_EACH(const Column, column, columns->columns) {
        FieldSpec field = {column->name, column->type == TYPE_DATE ? FIELD_DATE : FIELD_INSTANT};
        if (type_is_time(column->type))
            g_ptr_array_add(fields, g_memdup2(&field, sizeof field));
    }
    return fields;
}

gboolean soql_read(Source *base, const ReadRequest *request, json_t **watermark, GError **error)
{
    /* Only the request's columns are kept, which leaves out each record's `attributes`. */
    ReadRequest closed = *request;
    closed.selection = &(ColumnSelection){.only = (char *[]){"", NULL}};
    g_autoptr(GPtrArray) fields = time_fields(request->columns);
    guint limit = MIN(MOST_PAGE_ROWS, MOST_PAGE_VALUES / MAX(schema_width(request->columns), 1));
    g_auto(Scan) scan = {.source = (HttpSource *)base,
                         .request = request,
                         .rows = rows_new(&closed, fields),
                         .select = select_clause(request),
                         .changed = changed_clause(request),
                         .limit = is_searchable(request->entity->columns, "Id") ? limit : 0,
                         .after_id = g_strdup(json_text(request->position, "after")),
                         .started = json_int(request->position, "started")};
    /* Links are resolved against the instance, which the token reply names. */
    if (!http_source_authorize(scan.source, error))
        return FALSE;
    for (gboolean more = TRUE; more;) {
        if (!read_page(&scan, &more, error)) {
            rows_salvage(scan.rows);
            return FALSE;
        }
    }
    *watermark = json_pack("{sI}", "time", (json_int_t)scan.started);
    return rows_checkpoint(scan.rows, NULL, error) && rows_flush(scan.rows, error);
}
