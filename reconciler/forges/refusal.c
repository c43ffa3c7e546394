#include "reconciler/forges/refusal.h"

#include <string.h>

#include "core/error.h"
#include "core/http/retry.h"
#include "core/redact.h"

enum { QUOTED_CHARACTERS = 300 };

/* The time until GitHub's hourly limit starts afresh, by GitHub's clock, if the limit is spent. */
static gint64 until_reset(const HttpReply *reply)
{
    const char *reset = http_header(reply, "x-ratelimit-reset");
    if (!reset || g_strcmp0(http_header(reply, "x-ratelimit-remaining"), "0") != 0)
        return 0;
    gint64 now = http_reply_date(reply) ? http_reply_date(reply) : g_get_real_time();
    double left = g_ascii_strtod(reset, NULL) * G_USEC_PER_SEC - (double)now;
    return left > G_USEC_PER_SEC ? (gint64)MIN(left, G_TIME_SPAN_HOUR) : G_USEC_PER_SEC;
}

gint64 forge_refusal_pause(const HttpReply *reply)
{
    if (reply->status != 403 && reply->status != 429 && reply->status != 503)
        return 0;
    gint64 asked = http_retry_after(reply) ? http_retry_after(reply) : until_reset(reply);
    /* GitHub's secondary limits may come as a 403 that only its words tell from a missing right. */
    gboolean limited = reply->status == 429 || strstr(reply->body->str, "rate limit");
    return !asked && limited ? G_TIME_SPAN_MINUTE : asked;
}

static void append_words(GString *words, const json_t *value)
{
    g_autofree char *text = json_is_string(value) ? g_strdup(json_string_value(value)) : json_to_text(value);
    if (text)
        g_string_append_printf(words, ": %s", text);
}

/* "GitHub answered 422: Validation Failed: …" */
static char *quote(const ForgeDriver *driver, const ForgeCall *call, const HttpReply *reply)
{
    g_autoptr(json_t) body = json_parse(reply->body->str, reply->body->len, NULL);
    g_autoptr(GString) words = g_string_new(NULL);
    g_string_printf(words, "%s answered %ld", driver->title, reply->status);
    append_words(words, json_object_get(body, "message"));
    append_words(words, json_object_get(body, "error"));
    FOR_EACH_JSON(detail, json_object_get(body, "errors"))
        append_words(words, json_text(detail, "message") ? json_object_get(detail, "message") : detail);
    g_autoptr(Redactor) redactor = redactor_new(SHORTEST_SECRET);
    redactor_add(redactor, call->token);
    return redact_cut(redactor, words->str, QUOTED_CHARACTERS);
}

void forge_refusal_explain(const ForgeDriver *driver, const ForgeCall *call, const HttpReply *reply,
                           GError **error)
{
    g_autofree char *said = quote(driver, call, reply);
    long status = reply->status;
    if (status >= 500 || status == 408)
        fail_as(error, ERROR_TRANSIENT, "%s", said);
    else if (status < 400)
        fail_as(error, ERROR_INVALID, "%s, a redirect; put the current address in --repo and --forge-url",
                said);
    else if (status == 401)
        fail_as(error, ERROR_DENIED, "%s; the token or key is wrong or has expired, so replace it", said);
    else if (status == 403)
        fail_as(error, ERROR_DENIED, "%s; the token needs %s", said, call->route->right);
    else if (status == 404)
        fail_as(error, ERROR_NOT_FOUND, "%s; check --repo and --forge-url, and that the token has %s", said,
                call->route->right);
    else
        fail_as(error, status == 409 || strstr(said, "already exists") ? ERROR_CONFLICT : ERROR_INVALID, "%s",
                said);
}
