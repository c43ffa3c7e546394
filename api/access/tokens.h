/* Tokens and the browser sessions made from them. Both are stored only as hashes. */
#pragma once

#include "api/operation.h"
#include "streams/store/tokens.h"

#define ROLE_NAMES "viewer member admin owner"

/* Either gives ERROR_DENIED for one that is missing, unknown, expired or revoked. */
gboolean token_identify(const Controller *controller, const char *token, Caller *caller, GError **error);
gboolean session_identify(const Controller *controller, const char *session, Caller *caller, GError **error);
void caller_clear(Caller *caller);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Caller, caller_clear)
const char *role_name(Role role);
/* The token of a `weir mcp` that is given none. The owner's cannot be worked out from it. */
char *token_for_agent(const char *owner_token);
/* Whether the text holds something that looks like a token. */
gboolean text_holds_token(const char *text);
/* In constant time. `expected` may be NULL, which nothing equals. */
gboolean secret_equals(const char *given, const char *expected);

/* Gives it as tokens_list() shows it, with its secret as "token". */
json_t *token_create(Store *store, const NewToken *spec, GError **error);
/* By its name, its id or the token itself, which is all that the finder of a leaked one knows. */
json_t *token_revoke(Store *store, const char *which, GError **error);

enum { SESSION_SECONDS = 12 * 3600 };
/* For a token that has been identified. Returns the cookie's value. */
char *session_begin(Store *store, const char *token, GError **error);
gboolean session_end(Store *store, const char *session, GError **error);
