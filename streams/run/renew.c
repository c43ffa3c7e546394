#include "streams/run/renew.h"

#include "streams/store/renewals.h"
#include "streams/store/turns.h"

enum { SEALING_TRIES = 5 };
static const gint64 LONGEST_RENEWAL = 5 * G_TIME_SPAN_MINUTE;

/* The old credential is spent by now, so this is worth several tries and is not cancelled. */
static gboolean seal(Store *store, const char *id, const json_t *given, const json_t *renewed, GError **error)
{
    for (guint tries = 1; tries < SEALING_TRIES; tries++) {
        if (renewals_save(store, id, given, renewed, NULL))
            return TRUE;
        g_usleep(tries * G_TIME_SPAN_SECOND / 2);
    }
    return renewals_save(store, id, given, renewed, error) ||
           fail_context(error, "the renewed credential could not be stored");
}

gboolean renew_given(Store *store, const char *id, const json_t *given, const Host *host, Renewal renewal,
                     gpointer context, GError **error)
{
    g_autoptr(Turn) turn = turn_take(store, "weir renewal", id, LONGEST_RENEWAL, host, error);
    g_autoptr(json_t) current = turn ? renewals_apply(store, id, given, TRUE, error) : NULL;
    g_autoptr(json_t) renewed = json_copy(current);
    return renewed && renewal(renewed, context, error) &&
           (json_equal(current, renewed) || seal(store, id, given, renewed, error));
}

gboolean run_alone(Store *store, const char *id, const Host *host, gint64 longest, Work work,
                   gpointer context, GError **error)
{
    host_report(host, "waiting for its turn with the credentials");
    g_autoptr(Turn) turn = turn_take(store, "weir program", id, longest, host, error);
    host_report(host, NULL);
    return turn && work(context, error);
}
