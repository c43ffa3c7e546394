#include "api/operations/handlers.h"

json_t *reply_with(const char *key, json_t *value)
{
    return value ? json_pack("{so}", key, value) : NULL;
}

/* NULL unless the page is full. */
static json_t *last_of_page(const OperationCall *call, const json_t *items)
{
    return json_array_get(items, json_int(call->input, "limit") - 1);
}

json_t *reply_page(const OperationCall *call, const char *key, const char *by, json_t *items)
{
    return items ? json_pack("{so sO?}", key, items, "next", json_object_get(last_of_page(call, items), by))
                 : NULL;
}

json_t *reply_counted_page(const OperationCall *call, const char *key, json_t *items)
{
    gint64 next = json_int(call->input, "after") + json_int(call->input, "limit");
    return items ? json_pack("{so so?}", key, items, "next",
                             last_of_page(call, items) ? json_integer(next) : NULL)
                 : NULL;
}
