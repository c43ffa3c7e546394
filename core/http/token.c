#include "core/http/token.h"

#include <string.h>

#include "core/error.h"
#include "core/http/address.h"
#include "core/http/retry.h"

enum { MAX_REPLY_BYTES = 1 << 20, LONGEST_LIFE_SECONDS = 24 * 3600 };

static gboolean fail_exchange(long status, const json_t *reply, const Redactor *redactor, GError **error)
{
    /* Google's APIs other than its token endpoints give an object. */
    const json_t *failure = json_object_get(reply, "error");
    const char *code = json_is_object(failure) ? json_text(failure, "status") : json_string_value(failure);
    g_autofree char *shown = redact_cut(redactor, code ? code : "no access token", 60);
    if (status / 100 == 4)
        return fail_as(error, ERROR_DENIED,
                       "the token request was refused (HTTP %ld, %s); check the credentials", status, shown);
    return fail_as(error, ERROR_TRANSIENT, "the token request failed (HTTP %ld, %s)", status, shown);
}

gboolean token_exchange(AccessToken *token, HttpClient *client, const Host *host, const char *url,
                        const json_t *form, const Redactor *redactor, GError **error)
{
    g_autofree char *body = url_encode_form(form);
    const char *headers[] = {"Content-Type: application/x-www-form-urlencoded", "Accept: application/json",
                             NULL};
    HttpRequest request = {.method = "POST",
                           .url = url,
                           .headers = headers,
                           .body = body,
                           .body_length = strlen(body),
                           .redactor = redactor};
    return token_request(token, client, host, &request, error);
}

char *token_fetch(HttpClient *client, const Host *host, const HttpRequest *request, GError **error)
{
    HttpRequest limited = *request;
    limited.max_bytes = MAX_REPLY_BYTES;
    g_autoptr(HttpReply) reply = http_send_retrying(client, &limited, &(RetryPolicy){.host = host}, error);
    if (!reply) {
        fail_context(error, "the token request");
        return NULL;
    }
    if (reply->status / 100 == 2)
        return g_strdup(reply->body->str);
    g_autoptr(json_t) answer = json_parse(reply->body->str, reply->body->len, NULL);
    fail_exchange(reply->status, answer, request->redactor, error);
    return NULL;
}

gboolean token_take(AccessToken *token, const HttpRequest *request, json_t *reply, gint64 asked,
                    GError **error)
{
    if (!json_text(reply, "access_token"))
        return fail_exchange(200, reply, request->redactor, error);
    redact_register_token(json_text(reply, "access_token"), TOKEN_KEPT_FOR);
    gint64 life = json_int(reply, "expires_in");
    life = life > 0 ? MIN(life, LONGEST_LIFE_SECONDS) : LONGEST_LIFE_SECONDS;
    token_clear(token);
    *token = (AccessToken){json_incref(reply), asked + life * G_USEC_PER_SEC * 9 / 10};
    return TRUE;
}

gboolean token_request(AccessToken *token, HttpClient *client, const Host *host, const HttpRequest *request,
                       GError **error)
{
    gint64 asked = g_get_monotonic_time();
    g_autofree char *text = token_fetch(client, host, request, error);
    g_autoptr(json_t) reply = text ? json_parse(text, strlen(text), NULL) : NULL;
    return text && token_take(token, request, reply, asked, error);
}

const char *token_current(const AccessToken *token)
{
    return g_get_monotonic_time() < token->renew_at ? json_text(token->reply, "access_token") : NULL;
}

void token_clear(AccessToken *token)
{
    json_decref(token->reply);
    *token = (AccessToken){0};
}
