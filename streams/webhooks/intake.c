#include "streams/webhooks/intake.h"

#include <string.h>

#include "core/digest.h"
#include "streams/store/drivers.h"
#include "streams/store/inbox.h"
#include "streams/store/webhooks.h"
#include "streams/webhooks/signing.h"

enum {
    TRUSTED_FOR = 5 * G_USEC_PER_SEC, /* before an endpoint's secrets are read again */
    LONGEST_ID = 200,
    GROUP_BYTES = 4 << 20,
    LOOKS_A_SECOND = 5,
};

/* Anyone can send a request with a wrong signature or to a wrong address. Each might be right by a change
 * that was made a moment ago, so it is worth a look at state; but only a few in any second are. */
typedef struct {
    gint64 second;
    guint used;
} Allowance;

static gboolean allowance_take(Allowance *allowance)
{
    gint64 second = g_get_monotonic_time() / G_USEC_PER_SEC;
    if (allowance->second != second)
        *allowance = (Allowance){second, 0};
    return ++allowance->used <= LOOKS_A_SECOND;
}

/* A delivery waiting for its commit. It lives on the stack of the thread that took it. */
typedef struct {
    Event event;
    GCond settled;
    gboolean done;
    GError *error;
} Waiter;

typedef struct {
    char *stream_id;
    const Connector *connector;
    GStrv secrets;
    gint64 loaded;
} Settings;

/* One webhook address. Whoever finds no commit under way commits for all who are waiting. */
typedef struct {
    GMutex lock;
    Settings *settings;
    Allowance rereads; /* of its settings, for a signature that they do not fit */
    GQueue waiting;
    gboolean committing;
} Endpoint;

struct Intake {
    Store *store;
    GMutex lock;
    GHashTable *endpoints; /* by token; only addresses that have been open */
    Allowance lookups;     /* of addresses whose settings are not at hand */
    json_t *open_tokens;   /* for when that is used up; or NULL */
    gint64 open_tokens_second;
};

static void settings_clear(gpointer data)
{
    Settings *settings = data;
    g_free(settings->stream_id);
    g_strfreev(settings->secrets);
}

static void settings_unref(Settings *settings)
{
    g_atomic_rc_box_release_full(settings, settings_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_unref)

static void endpoint_free(gpointer data)
{
    g_clear_pointer(&((Endpoint *)data)->settings, settings_unref);
    g_free(data);
}

Intake *intake_new(Store *store)
{
    Intake *intake = g_new0(Intake, 1);
    intake->store = store;
    intake->endpoints = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, endpoint_free);
    return intake;
}

void intake_free(Intake *intake)
{
    g_hash_table_unref(intake->endpoints);
    json_decref(intake->open_tokens);
    g_free(intake);
}

static gboolean fail_closed(GError **error)
{
    return fail_as(error, ERROR_NOT_FOUND, "no flow takes webhooks at this address");
}

static Settings *load_settings(Store *store, const char *token, GError **error)
{
    g_autoptr(Settings) settings = g_atomic_rc_box_new0(Settings);
    g_autofree char *connector = NULL;
    if (!webhook_find_open(store, token, &settings->stream_id, &connector, error))
        return NULL;
    if (!settings->stream_id) {
        fail_closed(error);
        return NULL;
    }
    settings->loaded = g_get_monotonic_time();
    g_autoptr(GError) failure = NULL;
    Drivers drivers;
    if (!drivers_find(store, connector, &drivers, &failure) || !drivers.connector ||
        !drivers.connector->webhooks)
        return fail_null(error, ERROR_TRANSIENT, "the flow's connector cannot take webhooks just now");
    settings->connector = drivers.connector;
    settings->secrets = signing_secrets(store, settings->stream_id, &failure);
    /* Whatever is wrong with the secret store is no fault of the sender's. */
    return settings->secrets ? g_steal_pointer(&settings)
                             : fail_null(error, ERROR_TRANSIENT, "%s", failure->message);
}

static Endpoint *find_endpoint(Intake *intake, const char *token, gboolean add)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&intake->lock);
    Endpoint *endpoint = g_hash_table_lookup(intake->endpoints, token);
    if (!endpoint && add)
        g_hash_table_insert(intake->endpoints, g_strdup(token), endpoint = g_new0(Endpoint, 1));
    return endpoint;
}

/* Past its allowance, an address is looked up only if it is in a list that is read once a second. So a flood
 * of wrong addresses shuts out no right one. */
static gboolean check_worth_looking_up(Intake *intake, const char *token, GError **error)
{
    g_mutex_lock(&intake->lock);
    gboolean allowed = allowance_take(&intake->lookups);
    gboolean reads_list = !allowed && intake->open_tokens_second != intake->lookups.second;
    if (reads_list)
        intake->open_tokens_second = intake->lookups.second;
    g_mutex_unlock(&intake->lock);
    if (allowed)
        return TRUE;
    json_t *tokens = reads_list ? webhooks_open_tokens(intake->store, NULL) : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&intake->lock);
    if (reads_list) {
        json_decref(intake->open_tokens);
        intake->open_tokens = tokens;
    }
    return !intake->open_tokens || json_object_get(intake->open_tokens, token) || fail_closed(error);
}

static gboolean may_reread(Endpoint *endpoint)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&endpoint->lock);
    return allowance_take(&endpoint->rereads);
}

/* Settings that were read at or after `since`. */
static Settings *get_settings(Intake *intake, const char *token, gint64 since, Endpoint **endpoint,
                              GError **error)
{
    *endpoint = find_endpoint(intake, token, FALSE);
    if (*endpoint) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(*endpoint)->lock);
        if ((*endpoint)->settings && (*endpoint)->settings->loaded >= since)
            return g_atomic_rc_box_acquire((*endpoint)->settings);
    }
    Settings *settings =
        check_worth_looking_up(intake, token, error) ? load_settings(intake->store, token, error) : NULL;
    if (!settings)
        return NULL;
    *endpoint = find_endpoint(intake, token, TRUE);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(*endpoint)->lock);
    g_clear_pointer(&(*endpoint)->settings, settings_unref);
    (*endpoint)->settings = g_atomic_rc_box_acquire(settings);
    return settings;
}

static char *verify(const Settings *settings, const Delivery *delivery, GError **error)
{
    const Connector *connector = settings->connector;
    if (!settings->secrets[0] && !connector->webhooks->has_public_key(connector))
        return fail_null(error, ERROR_DENIED, "no signing secret is set for this flow");
    char *id = connector->webhooks->verify(connector, delivery, settings->secrets[0],
                                           settings->secrets[1] ? NULL : error);
    if (!id && settings->secrets[1])
        id = connector->webhooks->verify(connector, delivery, settings->secrets[1], error);
    if (!id || (strlen(id) <= LONGEST_ID && g_utf8_validate(id, -1, NULL)))
        return id;
    g_autofree char *unwieldy = id;
    return digest_hex(unwieldy, 64);
}

/* Called and returns with the lock held. */
static void commit_group(Intake *intake, Endpoint *endpoint, const char *stream_id)
{
    g_autoptr(GPtrArray) group = g_ptr_array_new();
    g_autoptr(GPtrArray) events = g_ptr_array_new();
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    for (gsize bytes = 0; bytes < GROUP_BYTES && endpoint->waiting.length > 0;) {
        Waiter *waiter = g_queue_pop_head(&endpoint->waiting);
        g_ptr_array_add(group, waiter);
        if (g_hash_table_add(ids, (gpointer)waiter->event.id))
            g_ptr_array_add(events, &waiter->event);
        bytes += waiter->event.length;
    }
    endpoint->committing = TRUE;
    g_mutex_unlock(&endpoint->lock);
    g_autoptr(GError) failure = NULL;
    gboolean open = TRUE;
    if (inbox_store(intake->store, stream_id, events, &open, &failure) && !open)
        fail_closed(&failure);
    else if (failure)
        failure->code = ERROR_TRANSIENT;
    g_mutex_lock(&endpoint->lock);
    endpoint->committing = FALSE;
    if (endpoint->waiting.length > 0)
        g_cond_signal(&((Waiter *)g_queue_peek_head(&endpoint->waiting))->settled);
    FOR_EACH(Waiter, waiter, group) {
        waiter->error = failure ? g_error_copy(failure) : NULL;
        waiter->done = TRUE;
        g_cond_signal(&waiter->settled);
    }
}

gboolean intake_accept(Intake *intake, const char *token, const Delivery *delivery, GError **error)
{
    gint64 now = g_get_monotonic_time();
    Endpoint *endpoint;
    g_autoptr(Settings) settings = get_settings(intake, token, now - TRUSTED_FOR, &endpoint, error);
    if (!settings)
        return FALSE;
    g_autofree char *id = verify(settings, delivery, NULL);
    if (!id) {
        /* It may be signed with a secret that was set a moment ago, on any replica. */
        gint64 since = may_reread(endpoint) ? now : 0;
        g_clear_pointer(&settings, settings_unref);
        settings = get_settings(intake, token, since, &endpoint, error);
        id = settings ? verify(settings, delivery, error) : NULL;
    }
    if (!id || !*id)
        return id != NULL;
    Waiter waiter = {.event = {id, delivery->body, delivery->length, delivery->received}};
    g_mutex_lock(&endpoint->lock);
    g_queue_push_tail(&endpoint->waiting, &waiter);
    while (!waiter.done) {
        if (endpoint->committing)
            g_cond_wait(&waiter.settled, &endpoint->lock);
        else
            commit_group(intake, endpoint, settings->stream_id);
    }
    g_mutex_unlock(&endpoint->lock);
    return !waiter.error || fail_with(error, &waiter.error);
}
