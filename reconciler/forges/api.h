/* Requests to one project's REST API: rate limits, refusals and paging. For any number of threads.
 * Every address is built here and no redirect or link is followed, so a token reaches only the forge. */
#pragma once

#include "core/host.h"
#include "core/json.h"
#include "reconciler/forges/address.h"

typedef struct ForgeApi ForgeApi;

typedef struct {
    const ForgeRoute *route;
    const char *token;
    gint64 number;
    const char *subject;
    const json_t *body;
} ForgeCall;

typedef struct {
    /* The little that is needed of an item, or NULL to leave it out. */
    json_t *(*reduce)(const json_t *item, gconstpointer context);
    gconstpointer context;
    /* Keeps the reduced pages and asks only whether they changed, which GitHub does not count against its
     * limit. The same call must then always reduce in the same way. */
    gboolean polled;
    const char *key; /* for items that have no id: the text that tells them apart */
    gboolean first_page_only;
} ForgeListing;

/* Borrows its arguments. */
ForgeApi *forge_api_new(const ForgeDriver *driver, const ForgeAddress *address, const Host *host);
void forge_api_free(ForgeApi *api);

json_t *forge_api_call(ForgeApi *api, const ForgeCall *call, GError **error);
/* The reduced items of every page, in their order, as an object keyed by the items' ids. */
json_t *forge_api_list(ForgeApi *api, const ForgeCall *call, const ForgeListing *listing, GError **error);
