#include "tests/unit/unit.h"

#include "core/error.h"

TEST(every_kind_has_a_whole_row_and_a_name_of_its_own)
{
    for (ReasonKind kind = REASON_NONE + 1; kind < REASON_COUNT; kind++) {
        const ReasonRow *row = reason_row(kind);
        assert_true(row->name && row->meaning && row->next_step);
        assert_int_not_equal(row->health, HEALTH_OK);
        assert_in_range(row->patience, 0, 50);
        assert_int_equal(reason_named(row->name), kind);
    }
    assert_int_equal(reason_named("from-a-later-version"), REASON_NONE);
}

TEST(an_errors_code_picks_its_kind_unless_one_is_named)
{
    g_autoptr(GError) error = NULL;
    assert_int_equal(error_reason(error), REASON_NONE);
    fail_as(&error, ERROR_BLOCKED, "a lock");
    assert_int_equal(error_reason(error), REASON_LOCKED);

    fail_because(&error, REASON_OPEN_TRANSACTION);
    fail_context(&error, "on the way up");
    fail_because(&error, REASON_UNREACHABLE);
    g_autoptr(GError) copy = g_error_copy(error);
    assert_true(error_is(copy, ERROR_BLOCKED));
    assert_int_equal(error_reason(copy), REASON_OPEN_TRANSACTION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_has_a_whole_row_and_a_name_of_its_own),
        cmocka_unit_test(an_errors_code_picks_its_kind_unless_one_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
