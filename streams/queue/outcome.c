#include "streams/queue/outcome.h"

static const gint64 SHORT_WAIT = 10 * G_TIME_SPAN_SECOND;
static const gint64 BLOCKED_RUN_LASTS = 30 * G_TIME_SPAN_SECOND;
static const gint64 LONG_FAILURE = G_TIME_SPAN_HOUR;
static const gint64 LONGEST_WAIT_AFTER_WASTE = 6 * G_TIME_SPAN_HOUR;
enum { MOST_WASTE_DOUBLINGS = 8 };

/* A failure, among those in a row. */
typedef struct {
    gint64 count;          /* with this one */
    gint64 lasted;         /* microseconds since the first */
    gboolean blocked;      /* by a lock */
    gboolean needs_repair; /* by someone: it will not pass by itself */
    gboolean is_wasted;    /* the next try does this one's work again */
} Failing;

/* Doubles with each failure, from half a second. Past a short wait, it is a tenth of the time that the job
 * has been failing. So a grant that is back after a minute is used some 20 s later, and one that is gone for
 * a week costs a try every few minutes. */
static gint64 backoff(const RetryRule *rule, const Failing *failing, const TryCost *cost)
{
    gint64 doubled = (G_TIME_SPAN_SECOND / 4) << MIN(failing->count, 20);
    if (failing->blocked)
        return MIN(doubled, SHORT_WAIT / 2);
    gint64 wait = failing->needs_repair
                      ? rule->first_wait_for_repair * G_TIME_SPAN_SECOND + failing->lasted / 10
                      : MIN(doubled, SHORT_WAIT + failing->lasted / 10);
    return MIN(wait, retry_longest_wait(rule, cost->was_metered));
}

/* A read that fails at its end has cost its source a whole read. One that takes 10 minutes is tried again
 * after 10, 20 and 40 minutes, and so on. */
static gint64 wait_after_waste(const Failing *failing, const TryCost *cost)
{
    gint64 failed_runs = failing->needs_repair ? failing->count : failing->count - QUICK_RETRIES;
    if (!failing->is_wasted || failing->blocked || failed_runs < 1)
        return 0;
    return MIN(cost->duration << MIN(failed_runs - 1, MOST_WASTE_DOUBLINGS), LONGEST_WAIT_AFTER_WASTE);
}

static gboolean ends_run(const Failing *failing)
{
    if (failing->blocked)
        return failing->lasted >= BLOCKED_RUN_LASTS;
    return failing->needs_repair || failing->count > QUICK_RETRIES;
}

static gboolean may_pass_by_itself(const GError *failure)
{
    return error_is(failure, ERROR_TRANSIENT) || error_is(failure, ERROR_CONFLICT) ||
           error_is(failure, ERROR_BLOCKED);
}

static JobOutcome outcome_of_failure(const Job *job, const GError *failure, const TryCost *cost)
{
    const RetryRule *rule = job->kind->retry;
    Failing failing = {.blocked = error_is(failure, ERROR_BLOCKED),
                       .needs_repair = rule->first_wait_for_repair > 0 && !may_pass_by_itself(failure)};
    /* What was refused may be the rows that the read has staged, so the next try must read them anew. */
    JobOutcome outcome = {.starts_over =
                              job->run_id && failing.needs_repair && !error_is(failure, ERROR_DENIED)};
    gboolean kept_progress = job->progressed && !outcome.starts_over;
    gboolean is_first = kept_progress || job->failures == 0;
    failing.count = is_first ? 1 : job->failures + 1;
    failing.lasted = is_first ? 0 : job->failing_for + cost->duration;
    failing.is_wasted = job->run_id && cost->moved_rows && !kept_progress;

    outcome.failures = failing.count;
    outcome.wasted_tries = kept_progress ? 0 : job->wasted_tries + failing.is_wasted;
    gint64 wait = MAX(backoff(rule, &failing, cost), wait_after_waste(&failing, cost));
    outcome.wait = (gint64)((double)wait * g_random_double_range(0.75, 1.25));
    outcome.run_ends = ends_run(&failing);
    outcome.run_state = outcome.run_ends ? "failed" : "queued";
    outcome.stays = !(outcome.run_ends && rule->gives_up);
    /* A person's word was for the source as it was then, and not for whatever it holds next week. */
    gboolean has_failed_long = outcome.run_ends && failing.lasted >= LONG_FAILURE;
    outcome.loses_confirmation = outcome.starts_over || has_failed_long;
    outcome.gives_way = failing.needs_repair || has_failed_long;
    return outcome;
}

JobOutcome job_outcome(const Job *job, const GError *failure, const TryCost *cost)
{
    gboolean was_interrupted = failure ? error_is(failure, ERROR_CANCELLED) : job->unfinished;
    if (was_interrupted)
        return (JobOutcome){.stays = TRUE,
                            .failures = job->progressed ? 0 : job->failures,
                            .wasted_tries = job->progressed ? 0 : job->wasted_tries,
                            .run_state = "queued"};
    if (failure)
        return outcome_of_failure(job, failure, cost);
    return (JobOutcome){.stays = job->repeats_after > 0,
                        .wait = job->repeats_after,
                        .run_state = "succeeded",
                        .run_ends = TRUE};
}

gboolean job_put_down(Store *store, const Job *job, const GError *failure, const TryCost *cost,
                      GError **error)
{
    g_autofree char *message = error_is(failure, ERROR_CANCELLED) ? NULL : error_for_status(failure);
    JobOutcome outcome = job_outcome(job, failure, cost);
    outcome.error = message;
    outcome.reason = message ? error_reason(failure) : REASON_NONE;
    return job_settle(store, job, &outcome, error);
}
