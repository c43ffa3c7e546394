#include "tests/unit/unit.h"

#include "core/error.h"
#include "core/handoff.h"

typedef struct {
    int items;      /* to make */
    gboolean fails; /* after the last */
    gint made;
} Script;

static gboolean count_up(Handoff *handoff, gpointer context, GError **error)
{
    Script *script = context;
    for (int number = 1; number <= script->items; number++) {
        g_atomic_int_inc(&script->made);
        handoff_offer(handoff, g_memdup2(&number, sizeof number));
        HandoffState state = HANDOFF_WAITING;
        while (state == HANDOFF_WAITING)
            state = handoff_wait(handoff, G_TIME_SPAN_MINUTE);
        if (state == HANDOFF_STOPPED)
            return fail_as(error, ERROR_CANCELLED, "cancelled");
    }
    return !script->fails || fail_as(error, ERROR_TRANSIENT, "the source went away");
}

static void take_up_to(Handoff *handoff, Script *script, int last)
{
    for (int expected = 1; expected <= last; expected++) {
        gpointer item;
        assert_true(handoff_take(handoff, &item, NULL));
        g_autofree int *number = item;
        assert_int_equal(*number, expected);
        assert_in_range(g_atomic_int_get(&script->made), expected, expected + 1);
    }
}

TEST(items_come_in_order_and_at_most_one_ahead)
{
    Script script = {.items = 200};
    Handoff *handoff = handoff_start("test", count_up, &script, g_free);
    take_up_to(handoff, &script, script.items);
    gpointer item;
    assert_true(handoff_take(handoff, &item, NULL));
    assert_null(item);
    handoff_free(handoff);
}

TEST(a_failure_comes_after_the_items_that_were_made_before_it)
{
    Script script = {.items = 3, .fails = TRUE};
    Handoff *handoff = handoff_start("test", count_up, &script, g_free);
    take_up_to(handoff, &script, script.items);
    gpointer item;
    g_autoptr(GError) error = NULL;
    assert_false(handoff_take(handoff, &item, &error));
    assert_true(error_is(error, ERROR_TRANSIENT));
    handoff_free(handoff);
}

TEST(a_consumer_that_leaves_stops_the_producer)
{
    Script script = {.items = 200};
    Handoff *handoff = handoff_start("test", count_up, &script, g_free);
    take_up_to(handoff, &script, 2);
    handoff_free(handoff);
    assert_in_range(script.made, 2, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_come_in_order_and_at_most_one_ahead),
        cmocka_unit_test(a_failure_comes_after_the_items_that_were_made_before_it),
        cmocka_unit_test(a_consumer_that_leaves_stops_the_producer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
