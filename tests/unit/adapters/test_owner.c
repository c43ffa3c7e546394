#include "adapters/owner.h"
#include "core/error.h"
#include "core/members.h"
#include "tests/unit/unit.h"

#define AT(hour, minute, second)                                                                             \
    ((hour)*G_TIME_SPAN_HOUR + (minute)*G_TIME_SPAN_MINUTE + (second)*G_TIME_SPAN_SECOND)

static const Applicant PRODUCTION = {1, AT(1, 0, 0), "shop", .controller = "prod-0"};
static const Applicant STAGING = {2, AT(2, 0, 0), "shop", .controller = "stage-0"};
static const Applicant COPY = {1, AT(9, 10, 0), "shop", .controller = "laptop"};

/* A table with Weir's rows, which one stream writes. */
typedef struct {
    json_t *owner, *last_use;
} Table;

static void table_clear(Table *table)
{
    json_decref(table->owner);
    json_decref(table->last_use);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Table, table_clear)

static ReasonKind verdict(Holding holding, Applicant applicant)
{
    g_autoptr(GError) error = NULL;
    holding.name = "out.t";
    gboolean allowed = owner_check(&holding, &applicant, &error);
    assert_true(allowed ? !error : strstr(error->message, "weir sync takeover shop") != NULL);
    return error_reason(error);
}

static Applicant taking_over(Applicant applicant)
{
    applicant.takes_over = TRUE;
    return applicant;
}

/* By one that polls on the hour. */
static gboolean claim(Table *table, Applicant applicant, gint64 now)
{
    applicant.now = now;
    applicant.next_poll = (now / G_TIME_SPAN_HOUR + 1) * G_TIME_SPAN_HOUR;
    Holding holding = {
        NULL, FILLING_WEIR, table->owner, table->last_use, .has_stream = TRUE, .is_own_stream = TRUE};
    if (verdict(holding, applicant) != REASON_NONE)
        return FALSE;
    member_set_json(&table->owner, owner_after_claim(table->owner, &applicant));
    member_set_json(&table->last_use, use_after_claim(table->last_use, &applicant));
    return TRUE;
}

TEST(rows_that_have_no_record_need_a_takeover)
{
    assert_int_equal(verdict((Holding){.filling = FILLING_NONE}, PRODUCTION), REASON_NONE);
    assert_int_equal(verdict((Holding){.filling = FILLING_WEIR}, PRODUCTION), REASON_NOT_OURS);
    assert_int_equal(verdict((Holding){.filling = FILLING_MAKO}, PRODUCTION), REASON_NOT_OURS);
    assert_int_equal(verdict((Holding){.filling = FILLING_MAKO}, taking_over(PRODUCTION)), REASON_NONE);
}

TEST(a_restored_table_is_still_ours_and_one_of_makos_in_its_place_is_not)
{
    Holding holding = {
        .filling = FILLING_WEIR, .has_stream = TRUE, .is_own_stream = TRUE, .was_replaced = TRUE};
    assert_int_equal(verdict(holding, PRODUCTION), REASON_NONE);
    holding.filling = FILLING_MAKO;
    assert_int_equal(verdict(holding, PRODUCTION), REASON_NOT_OURS);
    holding.was_replaced = FALSE;
    assert_int_equal(verdict(holding, PRODUCTION), REASON_NONE);
}

TEST(another_installation_keeps_its_table_until_it_has_neither_rows_nor_a_stream)
{
    g_autoptr(json_t) owner = owner_after_claim(NULL, &PRODUCTION);
    Holding retired = {.filling = FILLING_WEIR, .owner = owner},
            loading = {.owner = owner, .has_stream = TRUE};
    assert_int_equal(verdict(retired, STAGING), REASON_NOT_OURS);
    assert_int_equal(verdict(loading, STAGING), REASON_NOT_OURS);
    assert_int_equal(verdict((Holding){.owner = owner}, STAGING), REASON_NONE);
    assert_int_equal(verdict(retired, PRODUCTION), REASON_NONE);
    assert_int_equal(verdict(loading, taking_over(STAGING)), REASON_NONE);
}

TEST(only_rows_hold_a_table_to_its_source)
{
    g_autoptr(json_t) one = json_pack("{ss s[s]}", "name", "one", "addresses", "one");
    g_autoptr(json_t) other = json_pack("{ss s[s]}", "name", "other", "addresses", "other");
    Applicant before = PRODUCTION, after = PRODUCTION;
    before.source = one;
    after.source = other;
    g_autoptr(json_t) owner = owner_after_claim(NULL, &before),
                      released = owner_after_claim(owner, &PRODUCTION);
    assert_int_equal(verdict((Holding){.filling = FILLING_WEIR, .owner = owner}, before), REASON_NONE);
    assert_int_equal(verdict((Holding){.filling = FILLING_WEIR, .owner = released}, after),
                     REASON_OTHER_SOURCE);
    assert_int_equal(verdict((Holding){.filling = FILLING_NONE, .owner = owner}, after), REASON_NONE);
}

TEST(a_copy_stays_away_while_its_original_keeps_to_its_schedule)
{
    g_auto(Table) table = {0};
    assert_true(claim(&table, PRODUCTION, AT(9, 0, 0)));
    assert_true(claim(&table, COPY, AT(9, 10, 1)));
    assert_true(claim(&table, COPY, AT(10, 0, 0)));
    assert_true(claim(&table, PRODUCTION, AT(10, 0, 1)));
    assert_false(claim(&table, COPY, AT(10, 0, 2)));
    assert_false(claim(&table, COPY, AT(11, 0, 0)));
    assert_true(claim(&table, COPY, AT(11, 1, 0)));
}

TEST(a_copy_waits_for_a_read_to_end_or_fall_silent)
{
    g_auto(Table) table = {0}, ended = {0};
    assert_true(claim(&table, PRODUCTION, AT(9, 0, 0)));
    member_set_json(&table.last_use, use_after_write(table.last_use, AT(9, 9, 50)));
    ended.last_use = use_after_write(table.last_use, READ_ENDED);
    assert_true(claim(&ended, COPY, AT(9, 10, 1)));
    assert_false(claim(&table, COPY, AT(9, 10, 19)));
    assert_true(claim(&table, COPY, AT(9, 10, 20)));
}

TEST(an_original_loses_its_right_to_return_by_a_takeover_or_after_a_day)
{
    g_auto(Table) taken = {0}, moved = {0};
    assert_true(claim(&taken, PRODUCTION, AT(10, 0, 0)));
    assert_true(claim(&taken, taking_over(COPY), AT(10, 0, 1)));
    assert_false(claim(&taken, PRODUCTION, AT(11, 0, 0)));

    assert_true(claim(&moved, PRODUCTION, AT(9, 0, 0)));
    assert_true(claim(&moved, COPY, AT(9, 10, 1)));
    assert_true(claim(&moved, COPY, AT(35, 0, 0)));
    assert_false(claim(&moved, PRODUCTION, AT(35, 0, 1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_that_have_no_record_need_a_takeover),
        cmocka_unit_test(a_restored_table_is_still_ours_and_one_of_makos_in_its_place_is_not),
        cmocka_unit_test(another_installation_keeps_its_table_until_it_has_neither_rows_nor_a_stream),
        cmocka_unit_test(only_rows_hold_a_table_to_its_source),
        cmocka_unit_test(a_copy_stays_away_while_its_original_keeps_to_its_schedule),
        cmocka_unit_test(a_copy_waits_for_a_read_to_end_or_fall_silent),
        cmocka_unit_test(an_original_loses_its_right_to_return_by_a_takeover_or_after_a_day),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
