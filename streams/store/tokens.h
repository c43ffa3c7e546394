/* Tokens and browser sessions, which are stored only as hashes.
 *
 * A token is shown as {"id", "name", "role", "grants", "state", "createdAt", "expiresAt"}. */
#pragma once

#include "streams/store/store.h"

#define WRITE_GRANT "warehouse:write"

typedef struct {
    const char *name, *role;
    gboolean may_write;
    gint64 seconds; /* until it expires; 0 for never */
} NewToken;

typedef struct {
    char *name, *role;
    gboolean may_write;
} TokenHolder;

/* Leaves `holder` empty for a token that is unknown, expired or revoked. */
gboolean tokens_find(Store *store, const char *hash, TokenHolder *holder, GError **error);
void token_holder_clear(TokenHolder *holder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TokenHolder, token_holder_clear)
/* JSON null when its name is taken. */
json_t *tokens_add(Store *store, const char *id, const char *hash, const NewToken *spec, GError **error);
/* Newest first, behind the id `after` unless that is NULL. */
json_t *tokens_list(Store *store, const char *after, gint64 limit, GError **error);
/* The one with that name or id, or else that hash. JSON null when there is none. */
json_t *tokens_revoke(Store *store, const char *name_or_id, const char *hash, GError **error);

gboolean sessions_add(Store *store, const char *hash, const char *token_hash, gint64 seconds, GError **error);
/* Sets *token_hash to NULL for a session that is unknown or has ended. */
gboolean sessions_find(Store *store, const char *hash, char **token_hash, GError **error);
gboolean sessions_delete(Store *store, const char *hash, GError **error);
