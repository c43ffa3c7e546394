#include "adapters/ledger.h"
#include "core/error.h"
#include "tests/unit/unit.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Record, record_clear)

/* As format 1 has it, with a key of some driver's. */
static const char STORED[] =
    "{\"stream_id\": \"s\", \"entity\": \"e\", \"identity\": \"first\", \"read_fence\": 5, \"event_fence\": 7,"
    " \"read_checkpoint\": {\"r\": 1}, \"event_checkpoint\": {\"e\": 1}, \"filled_from\": 100, \"other\": true}";
static const Target READER = {"public", "t", "s", "e", LANE_READS, .fence = 6};

static Record stored_record(void)
{
    Record record = {0};
    record_load(&record, json_loads(STORED, 0, NULL));
    return record;
}

static void assert_changes(Record *record, const char *expected)
{
    g_autoptr(json_t) changes = record_commit(record), wanted = json_loads(expected, 0, NULL);
    g_autofree char *text = json_to_text(changes);
    if (!json_equal(changes, wanted))
        fail_msg("the changes are %s", text);
}

TEST(a_lane_stores_only_what_it_changed)
{
    g_auto(Record) record = stored_record();
    g_autoptr(json_t) checkpoint = json_pack("{si}", "r", 2);
    assert_false(record_claim(&record, &READER, "first", FALSE));
    record_advance(&record, &(Advance){LANE_READS, checkpoint, .first_load_from = 200});
    assert_changes(&record, "{\"read_fence\": 6, \"read_checkpoint\": {\"r\": 2}}");
    record_advance(&record, &(Advance){.lane = LANE_READS});
    assert_changes(&record, "{}");
    assert_true(json_flag(record.stored, "other"));
}

TEST(a_table_that_was_replaced_loses_both_checkpoints_and_stops_the_other_lane)
{
    g_auto(Record) record = stored_record();
    const Target events = {"public", "t", "s", "e", LANE_EVENTS, .fence = 7};
    assert_true(record_check_held(&record, &events, "first", NULL));
    assert_false(record_check_held(&record, &events, "second", NULL));
    record_claim(&record, &READER, "second", TRUE);
    assert_false(record_check_held(&record, &events, "second", NULL));
    assert_changes(
        &record,
        "{\"identity\": \"second\", \"read_fence\": 6, \"event_fence\": 8, \"read_checkpoint\": null, \"event_checkpoint\": null}");
}

static gboolean still_writes(const Host *host, G_GNUC_UNUSED const char *stream,
                             G_GNUC_UNUSED const char *entity, G_GNUC_UNUSED const char *table)
{
    return host->context != NULL;
}

TEST(an_earlier_worker_and_a_second_stream_are_turned_away)
{
    g_auto(Record) record = stored_record();
    const Target earlier = {"public", "t", "s", "e", LANE_READS, .fence = 4},
                 stranger = {"public", "t", "z", "e", LANE_READS, .fence = 1};
    g_autoptr(GError) error = NULL;
    assert_false(record_check_claim(&record, &earlier, NULL, NULL));
    assert_false(record_release(&record, &earlier) || record_release(&record, &stranger));
    assert_false(record_check_claim(&record, &stranger,
                                    &(Host){.still_writes = still_writes, .context = &record}, &error));
    assert_true(error_is(error, ERROR_CONFLICT));
    assert_true(record_check_claim(&record, &stranger, &(Host){.still_writes = still_writes}, NULL));
    assert_true(record_claim(&record, &stranger, "first", TRUE));
    assert_changes(
        &record,
        "{\"stream_id\": \"z\", \"read_fence\": 1, \"event_fence\": 0, \"read_checkpoint\": null, \"event_checkpoint\": null, \"filled_from\": null}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lane_stores_only_what_it_changed),
        cmocka_unit_test(a_table_that_was_replaced_loses_both_checkpoints_and_stops_the_other_lane),
        cmocka_unit_test(an_earlier_worker_and_a_second_stream_are_turned_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
