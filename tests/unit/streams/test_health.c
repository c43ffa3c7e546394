#include "tests/unit/unit.h"

#include "streams/health/judge.h"
#include "streams/run/pulse.h"

#define NOW (1000 * G_TIME_SPAN_SECOND)
#define AGO(seconds) (NOW - (seconds)*G_TIME_SPAN_SECOND)
#define FAILURE(entity, kind, seconds)                                                                       \
    {                                                                                                        \
        entity, "read", REASON_##kind, "cause", AGO(seconds), -1, FALSE                                      \
    }
#define WAIT(entity, kind, seconds, allowed)                                                                 \
    {                                                                                                        \
        entity, "read", REASON_##kind, "cause", AGO(seconds), allowed, TRUE                                  \
    }
#define JUDGE(announced, ...)                                                                                \
    judge(announced, (Finding[]){__VA_ARGS__}, sizeof((Finding[]){__VA_ARGS__}) / sizeof(Finding))

static json_t *judge(const char *announced, const Finding *findings, guint count)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Finding));
    g_array_append_vals(all, findings, count);
    return health_judge(&(Dossier){"id", g_str_equal(announced, "paused"), announced, 0, NOW, all});
}

/* Takes `judged`. `expected` is its health, and then "entity:kind" for each reason. */
static void assert_judged(json_t *judged, const char *expected)
{
    g_autoptr(json_t) taken = judged;
    g_autoptr(GString) text = g_string_new(json_text(taken, "health"));
    FOR_EACH_JSON(reason, json_object_get(taken, "reasons")) {
        const char *entity = json_text(reason, "entity");
        g_string_append_printf(text, " %s:%s", entity ? entity : "", json_text(reason, "kind"));
    }
    assert_string_equal(text->str, expected);
}

TEST(a_hiccup_does_not_count_and_an_outage_or_a_refusal_does)
{
    assert_judged(judge("ok", NULL, 0), "ok");
    assert_judged(JUDGE("ok", FAILURE("a", UNREACHABLE, 19)), "ok");
    assert_judged(JUDGE("ok", FAILURE("a", UNREACHABLE, 20)), "failing a:unreachable");
    assert_judged(JUDGE("ok", FAILURE("a", DENIED, 0)), "failing a:denied");
    assert_judged(JUDGE("ok", {"a", "read", REASON_UNREACHABLE, "told", NOW, 0, FALSE}),
                  "failing a:unreachable");
}

TEST(a_failing_stream_does_not_look_well_between_two_causes)
{
    assert_judged(JUDGE("failing", FAILURE("a", UNREACHABLE, 0)), "failing a:unreachable");
    assert_judged(JUDGE("failing", WAIT("a", LOCKED, 2, -1)), "ok");
}

TEST(a_silence_counts_after_its_kinds_patience_or_its_own_if_that_is_longer)
{
    assert_judged(JUDGE("ok", WAIT("a", STALLED, 39, 5)), "ok");
    assert_judged(JUDGE("ok", WAIT("a", STALLED, 40, 5)), "failing a:stalled");
    assert_judged(JUDGE("ok", WAIT("a", STALLED, 299, 300)), "ok");
}

TEST(the_worst_reasons_come_first_and_a_paused_stream_keeps_them)
{
    Finding rejects = {"a", "rejects", REASON_REJECTS, "cause", NOW, -1, FALSE};
    assert_judged(JUDGE("ok", rejects), "attention a:rejects");
    assert_judged(JUDGE("ok", rejects, FAILURE("b", DENIED, 1), FAILURE(NULL, INVALID, 1)),
                  "failing :invalid b:denied a:rejects");
    assert_judged(JUDGE("paused", FAILURE("b", DENIED, 1)), "paused b:denied");
}

TEST(one_trouble_is_one_reason_with_its_latest_cause_its_first_time_and_a_next_step)
{
    g_autoptr(json_t) judged = JUDGE("ok", FAILURE("a", UNREACHABLE, 900), FAILURE("a", LOCKED, 30),
                                     {"b", "read", REASON_DENIED, "cause; own step", NOW, -1, FALSE});
    assert_judged(json_incref(judged), "failing a:locked b:denied");
    const json_t *reasons = json_object_get(judged, "reasons");
    assert_string_equal(json_text(json_array_get(reasons, 0), "since"), "1970-01-01T00:01:40Z");
    assert_contains(json_text(json_array_get(reasons, 0), "message"), reason_row(REASON_LOCKED)->next_step);
    assert_string_equal(json_text(json_array_get(reasons, 1), "message"), "cause; own step");
}

static void assert_waits(Pulse *pulse, ReasonKind kind)
{
    g_auto(Wait) wait = pulse_read(pulse);
    assert_int_equal(wait.kind, kind);
}

TEST(a_wait_lasts_until_its_own_side_or_the_job_ends_it)
{
    Pulse *pulse = pulse_new();
    pulse_reset(pulse);
    pulse_set_wait(pulse, SIDE_SOURCE, REASON_LOCKED, "first");
    g_auto(Wait) first = pulse_read(pulse);
    pulse_set_wait(pulse, SIDE_SOURCE, REASON_OPEN_TRANSACTION, "second");
    pulse_hear(pulse, SIDE_SOURCE);
    pulse_set_wait(pulse, SIDE_DESTINATION, REASON_NONE, NULL);
    g_auto(Wait) second = pulse_read(pulse);
    assert_int_equal(second.kind, REASON_OPEN_TRANSACTION);
    assert_int_equal(second.since, first.since);
    pulse_set_wait(pulse, SIDE_SOURCE, REASON_NONE, NULL);
    assert_waits(pulse, REASON_NONE);
    pulse_set_wait(pulse, SIDE_DESTINATION, REASON_LOCKED, "third");
    assert_waits(pulse, REASON_LOCKED);
    pulse_reset(pulse);
    assert_waits(pulse, REASON_NONE);
    pulse_free(pulse);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hiccup_does_not_count_and_an_outage_or_a_refusal_does),
        cmocka_unit_test(a_failing_stream_does_not_look_well_between_two_causes),
        cmocka_unit_test(a_silence_counts_after_its_kinds_patience_or_its_own_if_that_is_longer),
        cmocka_unit_test(the_worst_reasons_come_first_and_a_paused_stream_keeps_them),
        cmocka_unit_test(one_trouble_is_one_reason_with_its_latest_cause_its_first_time_and_a_next_step),
        cmocka_unit_test(a_wait_lasts_until_its_own_side_or_the_job_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
