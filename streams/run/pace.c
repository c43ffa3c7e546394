#include "streams/run/pace.h"

#include "streams/store/budgets.h"
#include "streams/store/conditions.h"

static const gint64 LONGEST_FAIR_WAIT = G_TIME_SPAN_HOUR;
enum { HURRY_EVERY = G_USEC_PER_SEC / 2 };

gboolean pace_applies(const LiveStream *live)
{
    return live->resolved->destination->commit_cost != NULL;
}

static gboolean note_delay(const Links *links, const Flow *flow, gint64 longest, GError **error)
{
    ConditionKey key = {links->job->stream_id, NULL, "budget"};
    if (longest <= LONGEST_FAIR_WAIT)
        return condition_clear(links->store, key, error);
    g_autofree char *message = g_strdup_printf("changes wait for over an hour to stay within $%s a day",
                                               flow_text(flow, "destination.daily_budget"));
    return condition_set(links->store, key, REASON_BUDGET, message, error);
}

static gboolean ask(Links *links, const LiveStream *live, BudgetQuestion question, gboolean *waits,
                    GError **error)
{
    const Flow *flow = live->stream->flow;
    BudgetAnswer answer;
    /* A teardown waits for the last events. */
    question.daily = live->removed ? 0 : flow_daily_budget(flow);
    if (!budget_ask(links->store, links->job, question, &answer, error))
        return FALSE;
    links->is_charged = answer.is_charged;
    *waits = answer.waits;
    return note_delay(links, flow, answer.longest, error);
}

gboolean pace_ask(Links *links, const LiveStream *live, gint64 behind, gboolean *waits, GError **error)
{
    return ask(links, live, (BudgetQuestion){.behind = behind}, waits, error);
}

gboolean pace_ask_for_log(Links *links, const LiveStream *live, gint64 behind, gboolean *waits,
                          GError **error)
{
    gint64 log_limit = flow_size(live->stream->flow, "live.log_limit");
    return ask(links, live, (BudgetQuestion){.behind = behind, .log_limit = log_limit}, waits, error);
}

gboolean pace_ask_or_put_back(Links *links, const LiveStream *live, gint64 behind, gboolean *waits,
                              GError **error)
{
    return ask(links, live, (BudgetQuestion){.behind = behind, .puts_back = TRUE}, waits, error);
}

gboolean pace_ask_for_read(Links *links, gboolean *waits, GError **error)
{
    *waits = FALSE;
    if (!links->job->has_been_billed)
        return TRUE;
    g_autoptr(LiveStream) live = stream_load(links->store, links->job->stream_id, "", error);
    return live && pace_ask_or_put_back(links, live, 0, waits, error);
}

gboolean pace_hurry_events(Links *links, GError **error)
{
    gint64 now = g_get_monotonic_time();
    if (!links->destination || !links->destination->adapter->commit_cost ||
        now - links->hurried < HURRY_EVERY)
        return TRUE;
    links->hurried = now;
    return budget_hurry_events(links->store, links->job, links->is_charged, error);
}
