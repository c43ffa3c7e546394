#include "reconciler/forges/api.h"

#include <string.h>

#include "core/error.h"
#include "reconciler/forges/refusal.h"

enum { REQUEST_SECONDS = 20, MOST_PAGES = 100 };

struct ForgeApi {
    const ForgeDriver *driver;
    const ForgeAddress *address;
    const Host *host;
    GAsyncQueue *idle_clients; /* so that a request that hangs holds up no other thread */

    GMutex lock;
    gint64 paused_until;
    json_t *pages; /* of polled lists, by address: {"etag", "items", "more"} */
};

ForgeApi *forge_api_new(const ForgeDriver *driver, const ForgeAddress *address, const Host *host)
{
    ForgeApi *api = g_new0(ForgeApi, 1);
    api->driver = driver;
    api->address = address;
    api->host = host;
    api->idle_clients = g_async_queue_new_full((GDestroyNotify)http_client_free);
    api->pages = json_object();
    g_mutex_init(&api->lock);
    return api;
}

void forge_api_free(ForgeApi *api)
{
    g_async_queue_unref(api->idle_clients);
    json_decref(api->pages);
    g_mutex_clear(&api->lock);
    g_free(api);
}

static char *call_url(const ForgeApi *api, const ForgeCall *call, guint page)
{
    const char *kept = api->driver->nested_projects ? NULL : "/";
    g_autofree char *project = g_uri_escape_string(api->address->project, kept, FALSE);
    g_autofree char *subject = g_uri_escape_string(call->subject ? call->subject : "", NULL, FALSE);
    g_autofree char *number = g_strdup_printf("%" G_GINT64_FORMAT, call->number);
    GString *url = g_string_new(call->route->path);
    g_string_replace(url, "{project}", project, 1);
    g_string_replace(url, "{subject}", subject, 1);
    g_string_replace(url, "{number}", number, 1);
    if (page > 1)
        g_string_append_printf(url, "%cpage=%u", strchr(url->str, '?') ? '&' : '?', page);
    return g_string_free(g_string_prepend(url, api->address->api), FALSE);
}

/* Lengthens the pause to `duration` from now if it is shorter, and fails while it lasts. */
static gboolean check_pause(ForgeApi *api, gint64 duration, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&api->lock);
    gint64 now = g_get_monotonic_time();
    api->paused_until = MAX(api->paused_until, now + duration);
    if (api->paused_until == now)
        return TRUE;
    return fail_as(error, ERROR_TRANSIENT, "%s is limiting requests; waiting %" G_GINT64_FORMAT " s more",
                   api->driver->title, (api->paused_until - now - 1) / G_USEC_PER_SEC + 1);
}

static HttpReply *exchange(ForgeApi *api, const ForgeCall *call, const char *url, const char *etag,
                           GError **error)
{
    g_autofree char *authorization = g_strconcat("Authorization: Bearer ", call->token, NULL);
    g_autofree char *condition = etag ? g_strconcat("If-None-Match: ", etag, NULL) : NULL;
    g_autofree char *body = json_to_text(call->body);
    const char *headers[] = {authorization, "Accept: application/json",
                             body ? "Content-Type: application/json" : condition, NULL};
    HttpRequest request = {.method = call->route->method,
                           .url = url,
                           .headers = headers,
                           .body = body,
                           .body_length = body ? strlen(body) : 0,
                           .seconds = REQUEST_SECONDS};
    HttpClient *client = g_async_queue_try_pop(api->idle_clients);
    if (!client)
        client = http_client_new(api->host);
    HttpReply *reply = http_send(client, &request, error);
    g_async_queue_push(api->idle_clients, client);
    if (!reply)
        fail_context(error, "no answer from %s", api->address->api);
    return reply;
}

/* A reply that is a success, or that says that `etag` still holds. */
static HttpReply *request(ForgeApi *api, const ForgeCall *call, const char *url, const char *etag,
                          GError **error)
{
    g_autoptr(HttpReply) reply = check_pause(api, 0, error) ? exchange(api, call, url, etag, error) : NULL;
    if (!reply || reply->status / 100 == 2 || (etag && reply->status == 304))
        return g_steal_pointer(&reply);
    if (check_pause(api, forge_refusal_pause(reply), error))
        forge_refusal_explain(api->driver, call, reply, error);
    return NULL;
}

static json_t *parse(const ForgeApi *api, const HttpReply *reply, json_type expected, GError **error)
{
    /* Anyone can put a NUL in a title or a comment. That must not hide the rest of a list. */
    g_autoptr(json_t) value = json_loadb(reply->body->str, reply->body->len, JSON_ALLOW_NUL, NULL);
    if (value && json_typeof(value) == expected)
        return g_steal_pointer(&value);
    return fail_null(error, ERROR_TRANSIENT,
                     "the answer from %s is not %s's; if this lasts, check --forge-url", api->address->api,
                     api->driver->title);
}

json_t *forge_api_call(ForgeApi *api, const ForgeCall *call, GError **error)
{
    g_autofree char *url = call_url(api, call, 1);
    g_autoptr(HttpReply) reply = request(api, call, url, NULL, error);
    return reply ? parse(api, reply, JSON_OBJECT, error) : NULL;
}

static json_t *reduce_page(const HttpReply *reply, const json_t *items, const ForgeListing *listing)
{
    json_t *reduced = json_object();
    FOR_EACH_JSON(item, items) {
        g_autofree char *id = listing->key ? g_strdup(json_text(item, listing->key))
                                           : g_strdup_printf("%" G_GINT64_FORMAT, json_int(item, "id"));
        json_t *kept = listing->reduce(item, listing->context);
        if (kept)
            json_object_set_new(reduced, id, kept);
    }
    const char *links = http_header(reply, "link");
    /* A full last page keeps its ETag when a page is added after it. */
    gboolean more = (links && strstr(links, "rel=\"next\"")) ||
                    (listing->polled && json_array_size(items) == FORGE_PAGE_SIZE);
    return json_pack("{ss? so sb}", "etag", http_header(reply, "etag"), "items", reduced, "more", more);
}

static json_t *read_page(ForgeApi *api, const ForgeCall *call, const ForgeListing *listing, guint number,
                         GError **error)
{
    g_autofree char *url = call_url(api, call, number);
    g_mutex_lock(&api->lock);
    g_autoptr(json_t) known = json_incref(json_object_get(api->pages, url));
    g_mutex_unlock(&api->lock);

    g_autoptr(HttpReply) reply = request(api, call, url, json_text(known, "etag"), error);
    if (reply && reply->status == 304)
        return g_steal_pointer(&known);
    g_autoptr(json_t) items = reply ? parse(api, reply, JSON_ARRAY, error) : NULL;
    if (!items)
        return NULL;
    json_t *page = reduce_page(reply, items, listing);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&api->lock);
    if (listing->polled)
        json_object_set(api->pages, url, page);
    return page;
}

json_t *forge_api_list(ForgeApi *api, const ForgeCall *call, const ForgeListing *listing, GError **error)
{
    g_autoptr(json_t) items = json_object();
    /* When an item goes, later ones slide onto pages already read. Reading on to the last page and then back
     * to the first meets them all. */
    int step = 1;
    for (int number = 1; number > 0; number += step) {
        if (number > MOST_PAGES)
            return fail_null(error, ERROR_INVALID, "the list is longer than the limit of %d pages",
                             MOST_PAGES);
        g_autoptr(json_t) page = read_page(api, call, listing, number, error);
        if (!page)
            return NULL;
        json_object_update(items, json_object_get(page, "items"));
        if (listing->first_page_only || !json_flag(page, "more"))
            step = -1;
    }
    return g_steal_pointer(&items);
}
