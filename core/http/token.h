/* OAuth 2.0's token request: credentials go in as a form, and a short-lived access token comes back. */
#pragma once

#include "core/http/client.h"

typedef struct {
    json_t *reply;   /* with `access_token` and whatever else the server said; NULL before the first */
    gint64 renew_at; /* monotonic */
} AccessToken;

/* Replaces the token. `form` holds the grant, and `redactor` any secrets of it that a person typed.
 * ERROR_DENIED when the server refuses it. */
gboolean token_exchange(AccessToken *token, HttpClient *client, const Host *host, const char *url,
                        const json_t *form, const Redactor *redactor, GError **error);
/* The same for a request of another form, whose reply is alike. */
gboolean token_request(AccessToken *token, HttpClient *client, const Host *host, const HttpRequest *request,
                       GError **error);
/* Its two halves, for a reply of another form. The first gives the body of a successful reply, and no error
 * quotes one. The second takes `access_token` and `expires_in`, counted from the monotonic time `asked`. */
char *token_fetch(HttpClient *client, const Host *host, const HttpRequest *request, GError **error);
gboolean token_take(AccessToken *token, const HttpRequest *request, json_t *reply, gint64 asked,
                    GError **error);
/* The token's text; NULL when there is none or it is about to expire. */
const char *token_current(const AccessToken *token);
void token_clear(AccessToken *token);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AccessToken, token_clear)
