#include "adapters/adapter.h"

extern const Adapter bigquery_adapter;
extern const Adapter postgres_adapter;
extern const Adapter clickhouse_adapter;
extern const Adapter mongodb_adapter;

static const Adapter *const ADAPTERS[] = {
    &postgres_adapter, &clickhouse_adapter,
#ifdef WEIR_MONGODB
    &mongodb_adapter,
#endif
    &bigquery_adapter, NULL,
};

const Adapter *const *adapter_list(void)
{
    return ADAPTERS;
}

const Adapter *adapter_find(const char *name)
{
    const Adapter *const *adapter = ADAPTERS;
    while (*adapter && !g_str_equal((*adapter)->name, name))
        adapter++;
    return *adapter;
}
