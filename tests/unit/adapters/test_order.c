#include "adapters/rules/order.h"
#include "tests/unit/unit.h"

static const Judging FETCHES = {.fetches_doubts = TRUE}, CANNOT_FETCH = {0},
                     SETTLES = {TRUE, .settles_doubts = TRUE};

TEST(a_row_against_a_stored_span_of_10_to_12)
{
    const struct {
        const Judging *judging;
        RowVersion row;
        gboolean agrees, was_doubted;
        Verdict verdict;
        Span after;
    } cases[] = {
        {&FETCHES, {.earliest = 13, 14}, FALSE, TRUE, VERDICT_CURRENT, {TRUE, FALSE, 13, 14}},
        {&FETCHES,
         {.earliest = 13, 14, .doubted = TRUE},
         FALSE,
         FALSE,
         VERDICT_CURRENT,
         {TRUE, TRUE, 13, 14}},
        {&FETCHES, {.earliest = 8, 9}, FALSE, FALSE, VERDICT_OLDER, {TRUE, FALSE, 10, 12}},
        {&FETCHES, {.earliest = 8, 10}, FALSE, FALSE, VERDICT_DISPUTED, {TRUE, TRUE, 10, 12}},
        {&FETCHES, {.earliest = 12, 13}, FALSE, FALSE, VERDICT_DISPUTED, {TRUE, TRUE, 10, 13}},
        {&FETCHES, {.earliest = 11, 13}, TRUE, FALSE, VERDICT_CURRENT, {TRUE, FALSE, 11, 13}},
        {&FETCHES, {.earliest = 11, 13}, TRUE, TRUE, VERDICT_CURRENT, {TRUE, TRUE, 11, 13}},
        {&CANNOT_FETCH, {.earliest = 11, 13}, FALSE, FALSE, VERDICT_CURRENT, {TRUE, FALSE, 11, 13}},
        {&CANNOT_FETCH, {.earliest = 8, 9}, FALSE, FALSE, VERDICT_OLDER, {TRUE, FALSE, 10, 12}},
        {&SETTLES, {.earliest = 12, 20}, FALSE, TRUE, VERDICT_OLDER, {TRUE, TRUE, 10, 12}},
        {&SETTLES, {.earliest = 13, 20}, FALSE, TRUE, VERDICT_CURRENT, {TRUE, FALSE, 13, 20}},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        Span span = {TRUE, cases[i].was_doubted, 10, 12};
        assert_int_equal(order_judge(cases[i].judging, &cases[i].row, PRESENCE_LIVE, cases[i].agrees, &span),
                         cases[i].verdict);
        assert_memory_equal(&span, &cases[i].after, sizeof span);
    }
}

TEST(an_event_from_before_the_first_load_is_doubted_unless_the_load_found_its_record)
{
    const Judging judging = {TRUE, FALSE, .first_load_from = 100};
    Span unfound = {0}, found = {0}, later = {0}, deleted = {0};
    order_judge(&judging, &(RowVersion){.earliest = 98, 99}, PRESENCE_NONE, FALSE, &unfound);
    order_judge(&judging, &(RowVersion){.earliest = 98, 99}, PRESENCE_LIVE, TRUE, &found);
    order_judge(&judging, &(RowVersion){.earliest = 99, 100}, PRESENCE_NONE, FALSE, &later);
    order_judge(&judging, &(RowVersion){.earliest = 98, 99, .deleted = TRUE}, PRESENCE_NONE, TRUE, &deleted);
    assert_true(unfound.doubted);
    assert_false(found.doubted || later.doubted || deleted.doubted);
}

TEST(no_event_from_before_a_sweep_brings_its_row_back)
{
    Span span = {TRUE, FALSE, 10, 12};
    order_note_absence(&span, 50);
    assert_int_equal(order_judge(&FETCHES, &(RowVersion){.earliest = 48, 49}, PRESENCE_NONE, FALSE, &span),
                     VERDICT_OLDER);
    assert_int_equal(order_judge(&FETCHES, &(RowVersion){.earliest = 51, 52}, PRESENCE_NONE, FALSE, &span),
                     VERDICT_CURRENT);
}

TEST(a_sweep_speaks_for_every_key_that_has_no_live_row)
{
    const struct {
        RowVersion row;
        Presence presence;
        gboolean is_swept;
    } cases[] = {
        {{.earliest = 48, 49}, PRESENCE_NONE, TRUE},
        {{.earliest = 48, 49}, PRESENCE_MARKED, TRUE},
        {{.earliest = 48, 49}, PRESENCE_LIVE, FALSE},
        {{.earliest = 49, 50}, PRESENCE_NONE, FALSE},
        {{.earliest = 48, 49, .deleted = TRUE}, PRESENCE_NONE, FALSE},
    };
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        Span span = {cases[i].presence != PRESENCE_NONE, FALSE, 10, 12}, fetched = span;
        assert_int_equal(
            order_judge(&(Judging){.swept_until = 50}, &cases[i].row, cases[i].presence, FALSE, &span),
            cases[i].is_swept ? VERDICT_OLDER : VERDICT_CURRENT);
        assert_int_equal(order_judge(&(Judging){TRUE, .swept_until = 50}, &cases[i].row, cases[i].presence,
                                     FALSE, &fetched),
                         VERDICT_CURRENT);
        assert_int_equal(fetched.doubted, cases[i].is_swept);
    }
}

enum { CHANGES = 6, STEP = 10, BLUR = 25 };

/* Change n of a record happens at n * STEP. Its event tells that only roughly. */
static RowVersion event_of(GRand *random, int change)
{
    return (RowVersion){.earliest = change * STEP - g_rand_int_range(random, 0, BLUR),
                        .latest = change * STEP + g_rand_int_range(random, 0, BLUR)};
}

TEST(in_any_order_the_last_change_is_stored_or_the_key_is_in_doubt)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    guint doubted = 0, runs = 20000;
    for (guint run = 0; run < runs; run++) {
        RowVersion events[CHANGES];
        for (int change = 0; change < CHANGES; change++)
            events[change] = event_of(random, change);
        Span span = {0};
        int stored = -1;
        /* Each comes at least once, and some again. */
        for (guint waiting = (1U << CHANGES) - 1; waiting;) {
            int change = g_rand_int_range(random, 0, CHANGES);
            waiting &= ~(1U << change);
            if (order_judge(&FETCHES, &events[change], stored >= 0 ? PRESENCE_LIVE : PRESENCE_NONE,
                            stored == change, &span) == VERDICT_CURRENT)
                stored = change;
        }
        assert_true(stored == CHANGES - 1 || span.doubted);
        doubted += span.doubted;
        RowVersion fetched = {.earliest = CHANGES * STEP + BLUR, .latest = CHANGES * STEP + BLUR};
        assert_int_equal(order_judge(&SETTLES, &fetched, PRESENCE_LIVE, stored == CHANGES - 1, &span),
                         VERDICT_CURRENT);
        assert_false(span.doubted);
    }
    assert_in_range(doubted, 1, runs - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_against_a_stored_span_of_10_to_12),
        cmocka_unit_test(an_event_from_before_the_first_load_is_doubted_unless_the_load_found_its_record),
        cmocka_unit_test(no_event_from_before_a_sweep_brings_its_row_back),
        cmocka_unit_test(a_sweep_speaks_for_every_key_that_has_no_live_row),
        cmocka_unit_test(in_any_order_the_last_change_is_stored_or_the_key_is_in_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
