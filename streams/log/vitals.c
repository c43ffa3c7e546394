/* What a follower's steps say of its stream's health: that it is alive, that a failure is over, and how far
 * behind its source it is. */
#include "core/log.h"
#include "streams/log/follower.h"
#include "streams/store/conditions.h"
#include "streams/store/following.h"

enum {
    QUIET_ENOUGH = 3 * G_USEC_PER_SEC,
    SAVE_EVERY = 15 * G_USEC_PER_SEC,
    SAVE_FOR_FRESHNESS_EVERY = G_USEC_PER_SEC / 2,
};

static ConditionKey own_failure(const Follower *follower)
{
    return (ConditionKey){follower->job->stream_id, NULL, TOPIC_FOLLOW};
}

void vitals_note_failure(const Follower *follower, const GError *failure)
{
    condition_note(follower->links->store, own_failure(follower), failure, NULL);
}

/* Having started proves little. With its destination down, a follower starts, is sent the change that it
 * failed on, and fails again. So it must have got further, or have been sent nothing for a while. */
static gboolean note_recovery(Follower *follower, const LogChanges *changes, GError **error)
{
    Vitals *vitals = &follower->vitals;
    if (!vitals->first_step) {
        vitals->first_step = g_get_monotonic_time();
        vitals->first_position = follower->log_state.position;
    }
    gboolean is_well = changes->position > vitals->first_position ||
                       g_get_monotonic_time() - vitals->first_step > QUIET_ENOUGH;
    if (vitals->has_recovered || !is_well)
        return TRUE;
    vitals->has_recovered = TRUE;
    follower->job->failures = 0;
    return following_save_recovery(follower->links->store, follower->job, error) &&
           condition_clear(follower->links->store, own_failure(follower), error);
}

static gboolean note_lag(Follower *follower, const LogChanges *changes, GError **error)
{
    Vitals *vitals = &follower->vitals;
    gint64 now = g_get_monotonic_time();
    if (!vitals->has_recovered || now < vitals->next_save)
        return TRUE;
    vitals->next_save =
        now + (flow_text(follower->live->stream->flow, "freshness") ? SAVE_FOR_FRESHNESS_EVERY : SAVE_EVERY);
    return following_save_applied(follower->links->store, follower->job, follower->log_state.name,
                                  changes->committed, error);
}

gboolean vitals_note_step(Follower *follower, const LogChanges *changes, GError **error)
{
    links_turn_to(follower->links, SIDE_SOURCE);
    log_field("entity", NULL);
    return note_recovery(follower, changes, error) && note_lag(follower, changes, error);
}
