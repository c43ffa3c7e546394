#include "core/http/retry.h"

#include <curl/curl.h>

#include "core/error.h"
#include "core/http/address.h"

enum { MAX_RETRIES = 3, MAX_REDIRECTS = 5, MAX_DOUBLINGS = 6 };
static const gint64 FIRST_WAIT = 200 * G_TIME_SPAN_MILLISECOND, MAX_THROTTLED = 2 * G_TIME_SPAN_MINUTE;

typedef struct {
    const RetryPolicy *policy;
    guint faults, throttles;
    gint64 throttled_for;
    gboolean reported, is_held_up;
} Tries;

gint64 http_read_wait(const char *seconds)
{
    double value = seconds ? g_ascii_strtod(seconds, NULL) : 0;
    return value > 0 ? (gint64)MIN(value * G_USEC_PER_SEC, G_TIME_SPAN_HOUR) : 0;
}

static gint64 read_date(const char *text)
{
    return text ? MAX(curl_getdate(text, NULL), 0) * G_USEC_PER_SEC : 0;
}

gint64 http_reply_date(const HttpReply *reply)
{
    return read_date(http_header(reply, "date"));
}

gint64 http_retry_after(const HttpReply *reply)
{
    const char *text = http_header(reply, "retry-after");
    if (!text || g_ascii_isdigit(*text))
        return http_read_wait(text);
    gint64 date = http_reply_date(reply);
    gint64 wait = read_date(text) - (date ? date : g_get_real_time());
    return CLAMP(wait, 0, G_TIME_SPAN_HOUR);
}

static gint64 backoff(guint earlier_tries)
{
    return (gint64)((FIRST_WAIT << MIN(earlier_tries, MAX_DOUBLINGS)) * g_random_double_range(1, 1.5));
}

static void report(Tries *tries, const char *activity)
{
    if (activity || tries->reported)
        host_report(tries->policy->host, activity);
    tries->reported = activity != NULL;
}

static void tell_of_wait(Tries *tries, ReasonKind kind, const char *message)
{
    tries->is_held_up = TRUE;
    host_wait_begin(tries->policy->host, kind, message);
}

static gboolean wait_throttled(Tries *tries, gint64 wait, GError **error)
{
    tries->throttled_for += wait;
    if (tries->throttled_for > MAX_THROTTLED) {
        fail_as(error, ERROR_TRANSIENT,
                "throttled by the provider for another %.0f s;"
                " if this keeps happening, lower the connection's max_requests_per_second",
                (double)wait / G_USEC_PER_SEC);
        return fail_because(error, REASON_THROTTLED);
    }
    /* One wait is how a quota works. A second means that waiting has not helped. */
    if (tries->reported)
        tell_of_wait(tries, REASON_THROTTLED, "the provider keeps asking Weir to wait");
    report(tries, "throttled");
    return host_sleep(tries->policy->host, wait, error);
}

static gboolean wait_turn(Tries *tries, GError **error)
{
    const Host *host = tries->policy->host;
    gint64 spacing = tries->policy->spacing;
    gint64 wait = host && host->book_request ? host->book_request(host, spacing) : 0;
    /* A long wait is a hold that another flow's request brought about, unless the rate itself is that low. */
    if (wait > G_USEC_PER_SEC && spacing < G_USEC_PER_SEC)
        return wait_throttled(tries, wait, error);
    return host_check(host, error) && host_sleep(host, wait, error);
}

static gboolean is_redirect(const HttpReply *reply, const HttpRequest *request)
{
    gboolean keeps_method = reply->status == 307 || reply->status == 308;
    gboolean is_get = !request->method || g_str_equal(request->method, "GET");
    return reply->status / 100 == 3 && (keeps_method || is_get) && http_header(reply, "location");
}

static HttpReply *send_following(HttpClient *client, HttpRequest request, Tries *tries, GError **error)
{
    g_autofree char *url = NULL;
    for (guint redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        g_autoptr(HttpReply) reply = wait_turn(tries, error) ? http_send(client, &request, error) : NULL;
        if (!reply || !is_redirect(reply, &request))
            return g_steal_pointer(&reply);
        char *next = url_follow(request.url, http_header(reply, "location"), error);
        g_free(url);
        if (!(request.url = url = next))
            return NULL;
    }
    return fail_null(error, ERROR_INVALID, "more than %d redirects in a row", MAX_REDIRECTS);
}

static ReplyKind judge(const RetryPolicy *policy, const HttpReply *reply, gint64 *wait)
{
    *wait = http_retry_after(reply);
    ReplyKind kind = reply->status >= 500 || reply->status == 408 ? REPLY_FAULTY : REPLY_FINAL;
    if (reply->status == 429 || (reply->status == 503 && *wait))
        kind = REPLY_THROTTLED;
    if (policy->judge)
        policy->judge(policy->context, reply, &kind, wait);
    return kind;
}

static gboolean hold(Tries *tries, gint64 asked, GError **error)
{
    const Host *host = tries->policy->host;
    gint64 wait = asked ? MAX(asked, FIRST_WAIT) : backoff(tries->throttles++);
    if (host && host->hold_requests)
        host->hold_requests(host, wait);
    return wait_throttled(tries, wait, error);
}

static HttpReply *send_until_final(HttpClient *client, const HttpRequest *request, Tries *tries,
                                   GError **error)
{
    for (;;) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(HttpReply) reply = send_following(client, *request, tries, &failure);
        gint64 wait = 0;
        gboolean passing = error_is(failure, ERROR_TRANSIENT) && tries->throttled_for <= MAX_THROTTLED;
        ReplyKind kind = passing ? REPLY_FAULTY : REPLY_FINAL;
        if (reply)
            kind = judge(tries->policy, reply, &wait);
        gboolean may_try_again = !tries->policy->only_once && tries->faults != MAX_RETRIES;
        if (kind == REPLY_FAULTY && !may_try_again)
            kind = REPLY_FINAL;
        if (kind == REPLY_FINAL) {
            if (!reply)
                fail_with(error, &failure);
            return g_steal_pointer(&reply);
        }
        if (failure)
            tell_of_wait(tries, error_reason(failure), failure->message);
        gboolean waited = kind == REPLY_THROTTLED
                              ? hold(tries, wait, error)
                              : host_sleep(tries->policy->host, backoff(tries->faults++), error);
        if (!waited)
            return NULL;
    }
}

HttpReply *http_send_retrying(HttpClient *client, const HttpRequest *request, const RetryPolicy *policy,
                              GError **error)
{
    Tries tries = {.policy = policy};
    HttpReply *reply = send_until_final(client, request, &tries, error);
    report(&tries, NULL);
    if (tries.is_held_up)
        host_wait_end(policy->host);
    host_answered(policy->host);
    return reply;
}
