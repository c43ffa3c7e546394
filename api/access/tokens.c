#include "api/access/tokens.h"

#include <sodium.h>

#include "core/digest.h"
#include "core/printable.h"

#define PREFIX "weir_"
#define OWNER "owner"
#define AGENT "weir mcp"

/* A token is 192 random bits, so a plain hash cannot be searched backwards. */
enum { HASH_DIGITS = 64, SECRET_DIGITS = 48, ID_DIGITS = 12, LONGEST_NAME = 100 };

static const char *const ROLES[] = {"viewer", "member", "admin", OWNER};

const char *role_name(Role role)
{
    return ROLES[role];
}

gboolean text_holds_token(const char *text)
{
    return g_regex_match_simple(PREFIX "[0-9a-f]{32}", text, 0, 0);
}

gboolean secret_equals(const char *given, const char *expected)
{
    if (!given || !expected)
        return FALSE;
    g_autofree char *a = digest_hex(given, HASH_DIGITS);
    g_autofree char *b = digest_hex(expected, HASH_DIGITS);
    return sodium_memcmp(a, b, HASH_DIGITS) == 0;
}

char *token_for_agent(const char *owner_token)
{
    g_autofree char *salted = g_strconcat("agent ", owner_token, NULL);
    g_autofree char *secret = digest_hex(salted, SECRET_DIGITS);
    return g_strconcat(PREFIX, secret, NULL);
}

static gboolean is_hash_of(const char *hash, const char *token)
{
    g_autofree char *expected = digest_hex(token, HASH_DIGITS);
    return secret_equals(hash, expected);
}

static gboolean identify_hash(const Controller *controller, const char *hash, Caller *caller, GError **error)
{
    if (is_hash_of(hash, controller->owner_token)) {
        *caller = (Caller){g_strdup(OWNER), ROLE_OWNER, .may_write = TRUE};
        return TRUE;
    }
    g_autofree char *agents = token_for_agent(controller->owner_token);
    if (is_hash_of(hash, agents)) {
        *caller = (Caller){g_strdup(AGENT), ROLE_ADMIN, .may_write = TRUE, .is_agent = TRUE};
        return TRUE;
    }
    g_auto(TokenHolder) holder = {0};
    /* A stranger is told nothing of the state database. */
    if (!tokens_find(controller->store, hash, &holder, NULL))
        return fail_as(error, ERROR_TRANSIENT, "the token cannot be checked just now; try again");
    if (!holder.name)
        return fail_as(error, ERROR_DENIED, "the token is unknown, expired or revoked");
    *caller = (Caller){g_steal_pointer(&holder.name), ROLE_OWNER, .may_write = holder.may_write};
    while (caller->role > ROLE_VIEWER && !g_str_equal(ROLES[caller->role], holder.role))
        caller->role--;
    return TRUE;
}

gboolean token_identify(const Controller *controller, const char *token, Caller *caller, GError **error)
{
    if (!token)
        return fail_as(error, ERROR_DENIED, "this needs a token, sent as `Authorization: Bearer TOKEN`");
    g_autofree char *hash = digest_hex(token, HASH_DIGITS);
    return identify_hash(controller, hash, caller, error);
}

gboolean session_identify(const Controller *controller, const char *session, Caller *caller, GError **error)
{
    g_autofree char *hash = digest_hex(session, HASH_DIGITS);
    g_autofree char *token_hash = NULL;
    gboolean answered = sessions_find(controller->store, hash, &token_hash, NULL);
    if (!token_hash)
        return fail_as(error, answered ? ERROR_DENIED : ERROR_TRANSIENT,
                       "the session has ended; sign in again");
    return identify_hash(controller, token_hash, caller, error);
}

void caller_clear(Caller *caller)
{
    g_clear_pointer(&caller->name, g_free);
}

json_t *token_create(Store *store, const NewToken *spec, GError **error)
{
    g_autofree char *shown = g_strstrip(printable_cut(spec->name, LONGEST_NAME));
    if (!*shown || !g_str_equal(shown, spec->name) || g_ascii_strcasecmp(shown, OWNER) == 0 ||
        g_ascii_strcasecmp(shown, AGENT) == 0)
        return fail_null(error, ERROR_INVALID,
                         "`name` is 1 to %d visible characters, and not `" OWNER "` or `" AGENT "`",
                         LONGEST_NAME);
    if (spec->may_write && !g_str_equal(spec->role, "admin") && !g_str_equal(spec->role, OWNER))
        return fail_null(error, ERROR_INVALID, "the grant " WRITE_GRANT " needs the role admin or owner");
    g_autofree char *id = random_hex(ID_DIGITS);
    g_autofree char *secret = random_hex(SECRET_DIGITS);
    g_autofree char *token = g_strconcat(PREFIX, secret, NULL);
    g_autofree char *hash = digest_hex(token, HASH_DIGITS);
    g_autoptr(json_t) made = tokens_add(store, id, hash, spec, error);
    if (json_is_null(made))
        return fail_null(error, ERROR_CONFLICT,
                         "a token is named `%s` already; revoke it or choose another name", shown);
    json_object_set_new(made, "token", json_string(token));
    return g_steal_pointer(&made);
}

json_t *token_revoke(Store *store, const char *which, GError **error)
{
    g_autofree char *hash = digest_hex(which, HASH_DIGITS);
    g_autoptr(json_t) revoked = tokens_revoke(store, which, hash, error);
    return json_is_null(revoked)
               ? fail_null(error, ERROR_NOT_FOUND, "no token has that name or id; see `weir token ls`")
               : g_steal_pointer(&revoked);
}

char *session_begin(Store *store, const char *token, GError **error)
{
    g_autofree char *session = random_hex(SECRET_DIGITS);
    g_autofree char *hash = digest_hex(session, HASH_DIGITS);
    g_autofree char *token_hash = digest_hex(token, HASH_DIGITS);
    return sessions_add(store, hash, token_hash, SESSION_SECONDS, error) ? g_steal_pointer(&session) : NULL;
}

gboolean session_end(Store *store, const char *session, GError **error)
{
    g_autofree char *hash = digest_hex(session, HASH_DIGITS);
    return sessions_delete(store, hash, error);
}
