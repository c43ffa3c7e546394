#include "streams/webhooks/signing.h"

#include <sodium.h>

static char *owner_of(const char *stream_id)
{
    return g_strconcat("webhook/", stream_id, NULL);
}

GStrv signing_secrets(Store *store, const char *stream_id, GError **error)
{
    g_autofree char *owner = owner_of(stream_id);
    g_autoptr(json_t) sealed = vault_get(store->vault, owner, error);
    if (!sealed)
        return NULL;
    GStrv secrets = g_new0(char *, 3);
    secrets[0] = g_strdup(json_text(sealed, "current"));
    if (g_get_real_time() < json_int(sealed, "previousUntil"))
        secrets[1] = g_strdup(json_text(sealed, "previous"));
    return secrets;
}

gboolean signing_secret_set(Store *store, const char *stream_id, const char *secret, GError **error)
{
    g_auto(GStrv) before = signing_secrets(store, stream_id, error);
    if (!before || g_strcmp0(before[0], secret) == 0)
        return before != NULL;
    g_autofree char *owner = owner_of(stream_id);
    g_autoptr(json_t) sealed = json_pack("{ss ss* sI}", "current", secret, "previous", before[0],
                                         "previousUntil", (json_int_t)g_get_real_time() + G_TIME_SPAN_DAY);
    return vault_put(store->vault, owner, sealed, error);
}

gboolean signing_secret_delete(Store *store, const char *stream_id, GError **error)
{
    g_autofree char *owner = owner_of(stream_id);
    return vault_delete(store->vault, owner, error);
}

char *signing_secret_mint(void)
{
    guchar bytes[32];
    randombytes_buf(bytes, sizeof bytes);
    g_autofree char *encoded = g_base64_encode(bytes, sizeof bytes);
    return g_strconcat("whsec_", encoded, NULL);
}
