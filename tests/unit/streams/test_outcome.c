#include "tests/unit/unit.h"

#include "streams/queue/kinds.h"
#include "streams/queue/outcome.h"

static const gint64 SECOND = G_TIME_SPAN_SECOND, MINUTE = G_TIME_SPAN_MINUTE, DAY = G_TIME_SPAN_DAY;

static Job job_of(const char *name, gint64 failures, gint64 failing_for)
{
    const JobKind *kind = JOB_KINDS;
    while (!g_str_equal(kind->name, name))
        kind++;
    return (Job){
        .kind = kind, .run_id = kind->crew->has_runs, .failures = failures, .failing_for = failing_for};
}

static JobOutcome failed(Job job, ErrorCode code, TryCost cost)
{
    g_autoptr(GError) failure = NULL;
    fail_as(&failure, code, "no");
    return job_outcome(&job, failure, &cost);
}

static void assert_about(gint64 wait, gint64 expected)
{
    assert_in_range(wait, expected * 3 / 4, expected * 5 / 4);
}

TEST(only_a_comparison_is_ever_given_up)
{
    const ErrorCode codes[] = {ERROR_TRANSIENT, ERROR_INVALID, ERROR_NOT_FOUND, ERROR_CONFLICT,
                               ERROR_BLOCKED,   ERROR_DENIED,  ERROR_DATA};
    for (const JobKind *kind = JOB_KINDS; kind->name; kind++) {
        for (guint i = 0; i < G_N_ELEMENTS(codes); i++) {
            JobOutcome outcome = failed(job_of(kind->name, 100000, 365 * DAY), codes[i], (TryCost){0});
            assert_int_equal(outcome.stays, !kind->compares);
            assert_in_range(outcome.wait, SECOND, 7 * MINUTE);
        }
    }
}

TEST(waits_grow_with_the_outage_and_further_under_a_quota)
{
    assert_about(failed(job_of("poll", 0, 0), ERROR_TRANSIENT, (TryCost){0}).wait, SECOND / 2);
    assert_about(failed(job_of("poll", 0, 0), ERROR_DENIED, (TryCost){0}).wait, 15 * SECOND);
    assert_about(failed(job_of("poll", 9, MINUTE), ERROR_TRANSIENT, (TryCost){0}).wait, 16 * SECOND);
    assert_about(failed(job_of("poll", 99, DAY), ERROR_DENIED, (TryCost){0}).wait, 5 * MINUTE);
    assert_about(failed(job_of("poll", 99, DAY), ERROR_DENIED, (TryCost){.was_metered = TRUE}).wait,
                 15 * MINUTE);
}

TEST(a_read_that_fails_at_its_end_is_not_repeated_in_a_loop)
{
    TryCost cost = {10 * MINUTE, .moved_rows = TRUE};
    Job job = job_of("backfill", 2, 0);
    job.progressed = TRUE;
    JobOutcome outcome = failed(job, ERROR_INVALID, cost);
    assert_true(outcome.starts_over && outcome.loses_confirmation && outcome.gives_way);
    assert_about(outcome.wait, 40 * MINUTE);
    assert_about(failed(job_of("backfill", 99, DAY), ERROR_INVALID, cost).wait, 6 * G_TIME_SPAN_HOUR);

    outcome = failed(job, ERROR_DENIED, cost);
    assert_false(outcome.starts_over || outcome.loses_confirmation);
    assert_about(outcome.wait, 15 * SECOND);
    assert_true(failed(job_of("backfill", 99, DAY), ERROR_DENIED, cost).loses_confirmation);
}

TEST(a_blocked_run_outlasts_a_short_lock_and_its_job_any)
{
    assert_false(failed(job_of("poll", 8, 20 * SECOND), ERROR_BLOCKED, (TryCost){0}).run_ends);
    JobOutcome outcome = failed(job_of("poll", 9999, DAY), ERROR_BLOCKED, (TryCost){MINUTE, TRUE, TRUE});
    assert_true(outcome.run_ends && outcome.stays && !outcome.starts_over);
    assert_about(outcome.wait, 5 * SECOND);
}

TEST(only_tries_whose_rows_must_be_moved_again_are_wasted)
{
    Job job = job_of("backfill", 5, MINUTE);
    job.wasted_tries = 1;
    assert_int_equal(failed(job, ERROR_TRANSIENT, (TryCost){0}).wasted_tries, 1);
    assert_int_equal(failed(job, ERROR_TRANSIENT, (TryCost){.moved_rows = TRUE}).wasted_tries, 2);
    job.progressed = TRUE;
    assert_int_equal(failed(job, ERROR_TRANSIENT, (TryCost){.moved_rows = TRUE}).wasted_tries, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_comparison_is_ever_given_up),
        cmocka_unit_test(waits_grow_with_the_outage_and_further_under_a_quota),
        cmocka_unit_test(a_read_that_fails_at_its_end_is_not_repeated_in_a_loop),
        cmocka_unit_test(a_blocked_run_outlasts_a_short_lock_and_its_job_any),
        cmocka_unit_test(only_tries_whose_rows_must_be_moved_again_are_wasted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
