#include "streams/store/store.h"

#include "core/redact.h"

enum { LONGEST_ERROR = 2000 };

Store *store_new(Pool *state, Vault *vault)
{
    Store *store = g_new0(Store, 1);
    store->state = state;
    store->vault = vault;
    return store;
}

void store_free(Store *store)
{
    pool_free(store->state);
    vault_free(store->vault);
    g_free(store->public_url);
    g_free(store->home);
    g_clear_pointer(&store->facts, g_hash_table_unref);
    g_clear_pointer(&store->connectors, g_hash_table_unref);
    g_free(store);
}

char *text_for_status(const char *message)
{
    return redact_cut(NULL, message, LONGEST_ERROR);
}

char *error_for_status(const GError *error)
{
    return error ? text_for_status(error->message) : NULL;
}

gboolean store_is_reachable(Store *store)
{
    return pool_run(store->state, "SELECT", PG_NO_ARGS, NULL);
}
