#include "streams/store/renewals.h"

#include "core/digest.h"
#include "core/redact.h"

/* What is sealed is {setting: {digest_of_given(): value}}. */

enum { DIGEST_DIGITS = 64, DRAFT_DAYS = 7 };

static char *owner_of(const char *id)
{
    return g_strconcat("renewals/", id, NULL);
}

char *renewals_draft_id(const char *name)
{
    /* No id holds a control character. */
    return g_strconcat("draft\t", name, NULL);
}

static json_t *addresses_of(const json_t *config)
{
    json_t *addresses = json_object(), *value;
    const char *name;
    json_object_foreach((json_t *)config, name, value)
        if (g_str_has_suffix(name, "url"))
            json_object_set(addresses, name, value);
    return addresses;
}

gboolean configs_share_addresses(const json_t *one, const json_t *other)
{
    g_autoptr(json_t) ones = addresses_of(one);
    g_autoptr(json_t) others = addresses_of(other);
    return json_equal(ones, others);
}

/* What a renewed value descends from: the setting as given, or for a driver's note the whole config. The
 * addresses count, or whoever knew a spent token could have the live one sent to a server of their own. */
static char *digest_of_given(const json_t *given, const char *name)
{
    const json_t *setting = json_object_get(given, name);
    g_autoptr(json_t) parts = json_pack("[Oo]", setting ? setting : given, addresses_of(given));
    g_autofree char *text = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);
    return digest_hex(text, DIGEST_DIGITS);
}

json_t *renewals_apply(Store *store, const char *id, const json_t *given, gboolean notes, GError **error)
{
    g_autofree char *owner = owner_of(id);
    g_autoptr(json_t) sealed = vault_get(store->vault, owner, error);
    json_t *config = sealed ? json_copy((json_t *)given) : NULL, *by_digest;
    const char *name;
    json_object_foreach(sealed, name, by_digest) {
        g_autofree char *digest = digest_of_given(given, name);
        if (!json_text(by_digest, digest) || (!notes && !json_object_get(given, name)))
            continue;
        redact_register_token(json_text(by_digest, digest), TOKEN_KEPT_FOR);
        json_object_set(config, name, json_object_get(by_digest, digest));
    }
    return config;
}

gboolean renewals_save(Store *store, const char *id, const json_t *given, const json_t *renewed,
                       GError **error)
{
    g_autofree char *owner = owner_of(id);
    g_autoptr(json_t) sealed = vault_get(store->vault, owner, error);
    if (!sealed)
        return FALSE;
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)renewed, name, value) {
        if (json_equal(value, json_object_get(given, name)) && !json_object_get(sealed, name))
            continue;
        /* What descends from an earlier value of the setting stays, as the user may go back to that. */
        if (!json_object_get(sealed, name) || !json_object_get(given, name))
            json_object_set_new(sealed, name, json_object());
        g_autofree char *digest = digest_of_given(given, name);
        json_object_set(json_object_get(sealed, name), digest, value);
    }
    return vault_put(store->vault, owner, sealed, error);
}

gboolean renewals_adopt(Store *store, const char *id, const char *name, GError **error)
{
    g_autofree char *draft_id = renewals_draft_id(name), *draft_owner = owner_of(draft_id);
    g_autofree char *owner = owner_of(id);
    g_autoptr(json_t) draft = vault_get(store->vault, draft_owner, error);
    if (json_object_size(draft) == 0)
        return draft != NULL;
    g_autoptr(json_t) own = vault_get(store->vault, owner, error);
    return own && json_object_update_recursive(draft, own) == 0 &&
           vault_put(store->vault, owner, draft, error) && renewals_erase(store, draft_id, error);
}

gboolean renewals_erase(Store *store, const char *id, GError **error)
{
    g_autofree char *owner = owner_of(id);
    return vault_delete(store->vault, owner, error);
}

/* Not at once: the token that the user has is spent, so only the draft lets them mend a setting and try
 * again. */
gboolean renewals_erase_old_drafts(Store *store, GError **error)
{
    g_autofree char *any_draft = renewals_draft_id(""), *prefix = owner_of(any_draft);
    return vault_delete_stale(store->vault, prefix, DRAFT_DAYS, error);
}
