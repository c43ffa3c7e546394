#include "streams/webhooks/subscriptions.h"

#include "streams/store/streams.h"
#include "streams/store/webhooks.h"
#include "streams/webhooks/signing.h"

enum { PROVISION_SECONDS = 90, RETRY_SECONDS = 15 };

static const char NO_SECRET[] =
    "no signing secret is set, so deliveries are refused; run `weir webhook provision`, "
    "or give the sender's secret to `weir webhook set-secret`";
static const char UNKNOWN_SECRET[] =
    "adopted an existing subscription whose signing secret is unknown, so deliveries are refused; give it to "
    "`weir webhook set-secret`, or run `weir webhook provision --recreate`";

gboolean subscription_remove(Links *links, const char *stream_id, GError **error)
{
    g_auto(StoredWebhook) stored = {0};
    if (!webhook_load(links->store, stream_id, &stored, error))
        return FALSE;
    if (!stored.via)
        return TRUE;
    g_autoptr(GError) failure = NULL;
    Source *source = links_source(links, stored.via, NULL, &failure);
    const WebhookDriver *driver = source ? source->connector->webhooks : NULL;
    if (source && !driver)
        fail_as(&failure, ERROR_INVALID, "its connector no longer has `webhooks`");
    if (!driver || !driver->unsubscribe(source, stored.subscription_url, &failure)) {
        if (error_is(failure, ERROR_TRANSIENT) || error_is(failure, ERROR_CANCELLED))
            return fail_with(error, &failure);
        g_warning("%s: remove its subscription at the provider by hand: %s", links->slug, failure->message);
    }
    return webhook_save_subscription(links->store, stream_id, NULL, NULL, NULL, error);
}

/* One stream whose webhook is open. */
typedef struct {
    Links *links;
    LiveStream *live;
    const Connector *connector;
    StoredWebhook stored;
    char *url;
    GStrv secrets;
} Hook;

static void hook_clear(Hook *hook)
{
    g_clear_pointer(&hook->live, live_stream_free);
    stored_webhook_clear(&hook->stored);
    g_free(hook->url);
    g_strfreev(hook->secrets);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Hook, hook_clear)

/* Leaves `url` NULL when the webhook is off. */
static gboolean hook_load(Hook *hook, Links *links, const char *stream_id, GError **error)
{
    Store *store = links->store;
    hook->links = links;
    hook->live = stream_load(store, stream_id, NULL, error);
    if (!hook->live || !webhook_load(store, stream_id, &hook->stored, error))
        return FALSE;
    hook->secrets = signing_secrets(store, stream_id, error);
    if (!hook->secrets)
        return FALSE;
    links_name(links, hook->live->stream->slug);
    Drivers drivers;
    if (!drivers_find(store, hook->live->resolved->source->connector, &drivers, error))
        return FALSE;
    hook->connector = drivers.connector;
    if (hook->live->webhook_open && hook->connector->webhooks)
        hook->url = g_strconcat(store->public_url, "/hooks/flows/", hook->stored.token, NULL);
    return TRUE;
}

static gboolean require_open(const Hook *hook, GError **error)
{
    return hook->url ||
           fail_as(error, ERROR_INVALID, "flow `%s` takes no webhooks; set `live.webhook: on` in its file",
                   hook->live->stream->slug);
}

static gboolean can_verify(const Hook *hook)
{
    return hook->secrets[0] || hook->connector->webhooks->has_public_key(hook->connector);
}

static GStrv entity_names(const ResolvedFlow *resolved)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    FOR_EACH(const Mapping, mapping, resolved->mappings)
        g_strv_builder_add(names, mapping->name);
    return g_strv_builder_end(names);
}

static gboolean ask_provider(const Hook *hook, gboolean recreate, Subscription *subscription, GError **error)
{
    const Stream *stream = hook->live->stream;
    Store *store = hook->links->store;
    const char *known = hook->stored.subscription_id;
    g_auto(GStrv) entities = entity_names(hook->live->resolved);
    SubscriptionRequest request = {hook->url, entities,
                                   known ? known : flow_text(stream->flow, "live.provider_webhook_id"),
                                   hook->secrets[0], recreate};
    Source *source = links_source(hook->links, stream->source_id, NULL, error);
    /* Recorded first, so that a teardown looks for it even if the provider's answer is lost. */
    return source &&
           webhook_save_subscription(store, stream->id, known, hook->url, stream->source_id, error) &&
           hook->connector->webhooks->subscribe(source, &request, subscription, error) &&
           (!subscription->secret || signing_secret_set(store, stream->id, subscription->secret, error)) &&
           webhook_save_subscription(store, stream->id, subscription->id, hook->url, stream->source_id,
                                     error);
}

/* Sets *note to what the user has yet to do, or to NULL. */
static gboolean save_readiness(const Hook *hook, gboolean has_new_secret, const char *advice,
                               const char **note, GError **error)
{
    gboolean is_ready = has_new_secret || can_verify(hook);
    *note = is_ready ? NULL : advice;
    return webhook_set_state(hook->links->store, hook->live->stream->id, is_ready ? "active" : "needs-secret",
                             *note, error);
}

static json_t *subscribe(const Hook *hook, gboolean recreate, GError **error)
{
    Subscription subscription = {0};
    g_autoptr(GError) failure = NULL;
    gboolean ok = ask_provider(hook, recreate, &subscription, &failure);
    g_autofree char *id = subscription.id;
    g_autofree char *secret = subscription.secret;
    if (!ok) {
        g_autofree char *refusal = error_for_status(failure);
        if (webhook_set_state(hook->links->store, hook->live->stream->id, "error", refusal, error))
            fail_with(error, &failure);
        return NULL;
    }
    const char *note;
    if (!save_readiness(hook, secret != NULL, UNKNOWN_SECRET, &note, error))
        return NULL;
    return json_pack("{ss ss ss? ss?}", "status", subscription.created ? "created" : "existing", "endpoint",
                     hook->url, "providerWebhookId", id, "note", note);
}

gboolean run_subscribe(Links *links, Job *job, GError **error)
{
    g_auto(Hook) hook = {0};
    if (!links->store->public_url)
        return TRUE;
    if (!hook_load(&hook, links, job->stream_id, error))
        return FALSE;
    const char *via = hook.stored.via;
    gboolean stays = via && g_strcmp0(hook.url, hook.stored.subscription_url) == 0 &&
                     g_str_equal(via, hook.live->stream->source_id);
    if (!stays && !subscription_remove(links, job->stream_id, error))
        return FALSE;
    if (!hook.url)
        return webhook_set_state(links->store, job->stream_id, NULL, NULL, error);
    if (!stays && !hook.connector->webhooks->subscribes_on_apply(hook.connector))
        return save_readiness(&hook, FALSE, NO_SECRET, &(const char *){NULL}, error);
    g_autoptr(json_t) result = subscribe(&hook, FALSE, error);
    return result != NULL;
}

/* The job takes over where a person's try has failed, and has nothing left to try where that has worked. */
static json_t *subscribe_by_hand(const Hook *hook, gboolean recreate, GError **error)
{
    Store *store = hook->links->store;
    const char *stream_id = hook->live->stream->id;
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) result = subscribe(hook, recreate, &failure);
    if (result)
        return job_drop_retry(store, stream_id, "subscribe", error) ? g_steal_pointer(&result) : NULL;
    g_autofree char *message = error_for_status(failure);
    job_retry_later(store, stream_id, "subscribe", RETRY_SECONDS, message, NULL);
    fail_with(error, &failure);
    return NULL;
}

json_t *subscription_provision(Store *store, const char *stream_id, gboolean recreate, GError **error)
{
    g_autoptr(Links) links = links_new_for(store, PROVISION_SECONDS);
    g_auto(Hook) hook = {0};
    if (!hook_load(&hook, links, stream_id, error) || !require_open(&hook, error))
        return NULL;
    const char *steps = hook.connector->webhooks->manual_steps(hook.connector);
    if (!hook.connector->webhooks->mints_secret(hook.connector))
        return steps ? json_pack("{ss ss ss}", "status", "manual", "endpoint", hook.url, "note", steps)
                     : subscribe_by_hand(&hook, recreate, error);
    g_autofree char *secret = recreate || !hook.secrets[0] ? signing_secret_mint() : NULL;
    if (secret && !subscription_set_secret(store, stream_id, secret, error))
        return NULL;
    return json_pack("{ss ss ss* ss}", "status", secret ? "created" : "existing", "endpoint", hook.url,
                     "secret", secret, "note",
                     secret ? "give the sender this secret now; it is not shown again"
                            : "its secret was shown when it was made; --recreate makes a new one");
}

/* Whoever gives a secret has subscribed by hand, so a refused subscription is not asked for again. */
gboolean subscription_set_secret(Store *store, const char *stream_id, const char *secret, GError **error)
{
    g_autoptr(Links) links = links_new(store);
    g_auto(Hook) hook = {0};
    return hook_load(&hook, links, stream_id, error) && require_open(&hook, error) &&
           signing_secret_set(store, stream_id, secret, error) &&
           job_drop_retry(store, stream_id, "subscribe", error) &&
           webhook_set_state(store, stream_id, "active", NULL, error);
}
