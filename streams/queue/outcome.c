#include "streams/queue/outcome.h"

enum { MOST_FAILURES = 14, LONGEST_WAIT_SECONDS = 900, LONGEST_EVENT_WAIT_SECONDS = 10 };

static gboolean applies_events(const Job *job)
{
    return g_str_equal(job->kind, "events") || g_str_equal(job->kind, "follow");
}

static gboolean is_tried_again(const Job *job, const GError *failure, gint64 failures)
{
    /* Acknowledged events are never given up on, nor is the work that an applied plan promised. */
    if (applies_events(job) || g_str_equal(job->kind, "teardown") || g_str_equal(job->kind, "unfollow"))
        return TRUE;
    if (!error_is(failure, ERROR_TRANSIENT) && !error_is(failure, ERROR_CONFLICT) &&
        !error_is(failure, ERROR_BLOCKED))
        return FALSE;
    gint64 most = job_verifies(job->kind) ? QUICK_RETRIES + 1 : MOST_FAILURES;
    return !job->run_id || failures < most;
}

/* Doubles with each failure, from half a second. */
static gint64 backoff(const Job *job, gint64 failures)
{
    int longest = applies_events(job) ? LONGEST_EVENT_WAIT_SECONDS : LONGEST_WAIT_SECONDS;
    double seconds = MIN(0.25 * (1 << MIN(failures, 20)), longest);
    return (gint64)(seconds * g_random_double_range(0.75, 1.25) * G_USEC_PER_SEC);
}

static JobOutcome outcome_of(const Job *job, const GError *failure)
{
    gint64 earlier_failures = job->progressed ? 0 : job->failures;
    gboolean was_interrupted = failure ? error_is(failure, ERROR_CANCELLED) : job->unfinished;
    if (was_interrupted)
        return (JobOutcome){.stays = TRUE, .failures = earlier_failures, .run_state = "queued"};
    if (!failure)
        return (JobOutcome){.stays = job->repeats_after > 0,
                            .wait = job->repeats_after,
                            .run_state = "succeeded",
                            .run_ends = TRUE};
    JobOutcome outcome = {.failures = earlier_failures + 1};
    outcome.stays = is_tried_again(job, failure, outcome.failures);
    outcome.wait = backoff(job, outcome.failures);
    outcome.run_ends = !outcome.stays || outcome.failures > QUICK_RETRIES;
    outcome.run_state = outcome.run_ends ? "failed" : "queued";
    return outcome;
}

gboolean job_put_down(Store *store, const Job *job, const GError *failure, GError **error)
{
    g_autofree char *message = error_is(failure, ERROR_CANCELLED) ? NULL : error_for_status(failure);
    JobOutcome outcome = outcome_of(job, failure);
    outcome.error = message;
    outcome.reason = message ? error_reason(failure) : REASON_NONE;
    return job_settle(store, job, &outcome, error);
}
