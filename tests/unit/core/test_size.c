#include "tests/unit/unit.h"

#include "core/each.h"
#include "core/error.h"
#include "core/size.h"

static gint64 bytes_of(const char *text)
{
    gint64 bytes = -1;
    assert_true(size_parse(text, &bytes, NULL));
    return bytes;
}

TEST(units_count_in_thousands_unless_they_have_an_i)
{
    assert_int_equal(bytes_of("10 GB"), 10000000000);
    assert_int_equal(bytes_of("1.5mb"), 1500000);
    assert_int_equal(bytes_of("2 KiB"), 2048);
    assert_int_equal(bytes_of("999999 TiB"), (gint64)999999 << 40);
}

TEST(anything_else_is_refused)
{
    static const char *const WRONG[] = {"",       "10",      "GB",         "-1 GB",   "1e3 MB", "10 G",
                                        "10 GB!", "10 GB\n", "9999999 TB", "\xff MB", NULL};
    FOR_EACH_STRING(text, WRONG) {
        g_autoptr(GError) error = NULL;
        assert_false(size_parse(text, &(gint64){0}, &error));
        assert_true(error_is(error, ERROR_INVALID));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(units_count_in_thousands_unless_they_have_an_i),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
