#include "adapters/bigquery/client.h"

#include <string.h>

#include "core/digest.h"
#include "core/google/credentials.h"
#include "core/http/retry.h"
#include "core/printable.h"

enum { REQUEST_SECONDS = 600, PATIENCE_SECONDS = 90 };

/* A script can fail with the reason `invalidQuery` whatever stopped its statement. Then only the start of the
 * message tells a passing fault from one for which events are set aside. */
static const struct {
    const char *start, *reason;
} HIDDEN_REASONS[] = {
    {"(Job )?exceeded rate limits", "rateLimitExceeded"},
    {"(Custom )?quota exceeded", "quotaExceeded"},
    {"Access denied|Permission denied|VPC Service Controls", "accessDenied"},
    {"Billing has not been enabled", "billingNotEnabled"},
    {"Not found", "notFound"},
    {"Already exists", "duplicate"},
    {"Resources exceeded", "resourcesExceeded"},
    {"Operation timed out|DML statement has been queued for too long", "timeout"},
    {"An internal error|The job encountered an (internal )?error|Error encountered during execution",
     "backendError"},
    {"UPDATE or DELETE statement over table .* streaming buffer", "badRequest"},
};

static const char *reason_of(const json_t *problem)
{
    const char *reason = json_text(problem, "reason"), *message = json_text(problem, "message");
    if (!message || !reason || !g_str_has_prefix(reason, "invalid"))
        return reason;
    for (guint i = 0; i < G_N_ELEMENTS(HIDDEN_REASONS); i++) {
        g_autofree char *pattern =
            g_strdup_printf("^(Query error: |Invalid value: )*(%s)", HIDDEN_REASONS[i].start);
        if (g_regex_match_simple(pattern, message, G_REGEX_CASELESS, 0))
            return HIDDEN_REASONS[i].reason;
    }
    return reason;
}

static gboolean has_reason(const json_t *problem, const char *reason)
{
    return g_strcmp0(reason_of(problem), reason) == 0;
}

static gboolean says(const json_t *problem, const char *words)
{
    return json_text(problem, "message") && strstr(json_text(problem, "message"), words);
}

static gboolean is_rate_limit(const json_t *problem)
{
    return has_reason(problem, "rateLimitExceeded") || has_reason(problem, "jobRateLimitExceeded");
}

/* BigQuery quotes a value that it cannot read. */
static char *message_without_values(const json_t *problem)
{
    const char *message = json_text(problem, "message");
    g_autoptr(GRegex) quoting =
        g_regex_new("((Bad|Invalid|Could not (cast|parse)|Failed to parse) \\w+).*", G_REGEX_DOTALL, 0, NULL);
    g_autofree char *clean =
        g_regex_replace(quoting, message ? message : "no reason given", -1, 0, "\\1", 0, NULL);
    return printable_cut(clean, 400);
}

gboolean bq_fail(const json_t *problem, long status, GError **error)
{
    g_autofree char *message = message_without_values(problem);
    if (has_reason(problem, "quotaExceeded"))
        return fail_as(error, ERROR_TRANSIENT,
                       "a BigQuery quota is spent; the sync goes on from its checkpoint once it refills (%s)",
                       message);
    if (has_reason(problem, "duplicate") || is_rate_limit(problem) || says(problem, "concurrent update") ||
        says(problem, OVERTAKEN))
        return fail_as(error, ERROR_CONFLICT, "BigQuery: %s", message);
    if (says(problem, EMPTIED))
        return fail_as(error, ERROR_TRANSIENT, "the table was emptied while it was being written");
    if (says(problem, "The query is too large"))
        return fail_as(error, ERROR_INVALID,
                       "the table's column names do not fit in one BigQuery query; select fewer columns");
    if (status == 401 || has_reason(problem, "accessDenied"))
        return fail_as(error, ERROR_DENIED,
                       "BigQuery refused the account; it needs the roles Job User and Data Editor (%s)",
                       message);
    gboolean invalid = has_reason(problem, "invalid") || has_reason(problem, "invalidQuery");
    ErrorCode code = has_reason(problem, "notFound") ? ERROR_NOT_FOUND : ERROR_TRANSIENT;
    return fail_as(error, invalid ? ERROR_INVALID : code, "BigQuery: %s", message);
}

static const json_t *first_problem(const json_t *answer)
{
    const json_t *failure = json_object_get(answer, "error");
    const json_t *first = json_array_get(json_object_get(failure, "errors"), 0);
    return first ? first : failure;
}

/* Rate limits arrive as 403. */
static void judge(G_GNUC_UNUSED gpointer context, const HttpReply *reply, ReplyKind *kind,
                  G_GNUC_UNUSED gint64 *wait)
{
    g_autoptr(json_t) answer =
        reply->status == 403 ? json_parse(reply->body->str, reply->body->len, NULL) : NULL;
    if (is_rate_limit(first_problem(answer)))
        *kind = REPLY_THROTTLED;
}

static json_t *send_request(BigQuery *bq, HttpRequest request, const char *content_type, GError **error)
{
    const char *token = bq_token(bq, error);
    if (!token)
        return NULL;
    g_autofree char *authorization = g_strconcat("Authorization: Bearer ", token, NULL);
    g_autofree char *quota = google_quota_header(bq->credentials);
    const char *headers[] = {authorization, content_type, quota, NULL};
    request.headers = headers;
    request.seconds = REQUEST_SECONDS;
    request.patience = PATIENCE_SECONDS;
    g_autoptr(HttpReply) reply =
        http_send_retrying(bq->http, &request, &(RetryPolicy){.host = bq->host, .judge = judge}, error);
    if (!reply)
        return NULL;
    g_autoptr(json_t) answer =
        reply->status == 204 ? json_object() : json_parse(reply->body->str, reply->body->len, NULL);
    if (!answer)
        return fail_null(error, ERROR_TRANSIENT, "BigQuery's reply (HTTP %ld) is not JSON", reply->status);
    if (reply->status / 100 == 2)
        return g_steal_pointer(&answer);
    if (reply->status == 401)
        token_clear(&bq->token);
    bq_fail(first_problem(answer), reply->status, error);
    return NULL;
}

json_t *bq_call(BigQuery *bq, const char *method, const char *path, const json_t *body, GError **error)
{
    g_autofree char *url = g_strdup_printf("%s/bigquery/v2/projects/%s/%s", bq->api, bq->project, path);
    g_autofree char *text = json_to_text(body);
    return send_request(bq, (HttpRequest){method, url, .body = text, .body_length = text ? strlen(text) : 0},
                        "Content-Type: application/json", error);
}

json_t *bq_upload(BigQuery *bq, const json_t *job, const GString *data, GError **error)
{
    g_autofree char *url =
        g_strdup_printf("%s/upload/bigquery/v2/projects/%s/jobs?uploadType=multipart", bq->api, bq->project);
    g_autofree char *boundary = random_hex(32);
    g_autofree char *type = g_strconcat("Content-Type: multipart/related; boundary=", boundary, NULL);
    g_autofree char *text = json_to_text(job);
    g_autofree char *body = g_strconcat(
        "--", boundary, "\r\nContent-Type: application/json\r\n\r\n", text, "\r\n--", boundary,
        "\r\nContent-Type: application/octet-stream\r\n\r\n", data->str, "\r\n--", boundary, "--\r\n", NULL);
    return send_request(bq, (HttpRequest){"POST", url, .body = body, .body_length = strlen(body)}, type,
                        error);
}

gboolean bq_use_dataset(BigQuery *bq, const char *dataset, GError **error)
{
    if (g_strcmp0(bq->dataset, dataset) == 0)
        return TRUE;
    if (!g_regex_match_simple("^[A-Za-z0-9_]+\\z", dataset, 0, 0))
        return fail_as(error, ERROR_INVALID,
                       "a dataset's name has only letters, digits and _; change `schema`");
    g_autofree char *path = g_strconcat("datasets/", dataset, NULL);
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) found = bq_call(bq, "GET", path, NULL, &failure);
    if (error_is(failure, ERROR_NOT_FOUND))
        return fail_as(error, ERROR_INVALID,
                       "dataset %s does not exist in project %s; create it in the region that you want",
                       dataset, bq->project);
    if (!found)
        return fail_with(error, &failure);
    if (!json_text(found, "location"))
        return fail_as(error, ERROR_TRANSIENT, "BigQuery did not say where dataset %s is", dataset);
    member_set_text(&bq->dataset, dataset);
    g_free(bq->location);
    bq->location = g_uri_escape_string(json_text(found, "location"), NULL, FALSE);
    return TRUE;
}

char *bq_table_path(const BigQuery *bq, const char *table, const char *suffix)
{
    g_autofree char *name = g_uri_escape_string(table, NULL, FALSE);
    return g_strdup_printf("datasets/%s/tables/%s%s", bq->dataset, name, suffix);
}

json_t *bq_table(BigQuery *bq, const char *table, const char *suffix, GError **error)
{
    g_autofree char *path = bq_table_path(bq, table, suffix);
    g_autoptr(GError) failure = NULL;
    json_t *found = bq_call(bq, "GET", path, NULL, &failure);
    if (error_is(failure, ERROR_NOT_FOUND))
        return json_null();
    if (!found)
        fail_with(error, &failure);
    return found;
}

char *bq_quote(const char *name)
{
    GString *sql = g_string_new(name);
    g_string_replace(sql, "\\", "\\\\", 0);
    g_string_replace(sql, "`", "\\`", 0);
    return g_string_free(g_string_append_c(g_string_prepend_c(sql, '`'), '`'), FALSE);
}

char *bq_table_sql(const BigQuery *bq, const char *table)
{
    g_autofree char *path = g_strjoin(".", bq->project, bq->dataset, table, NULL);
    return bq_quote(path);
}
