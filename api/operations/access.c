#include "api/access/audit.h"
#include "api/access/tokens.h"
#include "api/operations/handlers.h"

HANDLER(who_am_i)
{
    const Caller *caller = call->caller;
    json_t *allowed = json_array();
    for (const Operation *operation = OPERATIONS; operation->name; operation++)
        if (caller_may(caller, operation, NULL))
            json_array_append_new(allowed, json_string(operation->name));
    return json_pack("{ss ss s[s*] so ss}", "name", caller->name, "role", role_name(caller->role), "grants",
                     caller->may_write ? WRITE_GRANT : NULL, "operations", allowed, "version", WEIR_VERSION);
}

HANDLER(create_token)
{
    const json_t *input = call->input, *grants = json_object_get(input, "grants");
    if (json_array_size(grants) > (gsize)json_has_string(grants, WRITE_GRANT))
        return fail_null(error, ERROR_INVALID, "`grants` may hold only " WRITE_GRANT);
    NewToken spec = {json_text(input, "name"), json_text(input, "role"), json_array_size(grants) > 0,
                     json_int(input, "expiresInSeconds")};
    return token_create(call->store, &spec, error);
}

HANDLER(list_tokens)
{
    return reply_page(
        call, "tokens", "id",
        tokens_list(call->store, json_text(call->input, "after"), json_int(call->input, "limit"), error));
}

HANDLER(revoke_token)
{
    return token_revoke(call->store, json_text(call->input, "token"), error);
}

HANDLER(list_audit)
{
    return reply_page(
        call, "entries", "id",
        audit_list(call->store, json_int(call->input, "after"), json_int(call->input, "limit"), error));
}
