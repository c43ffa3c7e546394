/* The texts are those that release 0.1.0 stored. */
#include "tests/unit/unit.h"

#include "core/schema/checkpoint.h"
#include "core/schema/cursor.h"

#define DONE                                                                                                 \
    "{'job':7,'epoch':9,'key':['id'],'columns':{'id':'integer','name':'text'},'cursor':'id','high':40,"      \
    "'watermark':{'at':1},'resync':{'watermark':{'at':2},'whole':5}}"
#define OPEN "{'job':8,'shape':'abc','started':11,'high':50,'rows':3,'position':[4]}"

static char *double_quoted(const char *text)
{
    return g_strdelimit(g_strdup(text), "'", '"');
}

static json_t *parse(const char *text)
{
    g_autofree char *json = double_quoted(text);
    return json_parse(json, strlen(json), NULL);
}

static void assert_text(const char *actual, const char *expected)
{
    g_autofree char *json = double_quoted(expected);
    assert_string_equal(actual, json);
}

/* Takes the JSON. */
static void assert_stored_as(json_t *checkpoint, const char *expected)
{
    g_autoptr(json_t) taken = checkpoint;
    g_autofree char *text = json_to_text(taken);
    assert_text(text, expected);
}

TEST(a_read_checkpoint_is_written_as_it_was_stored)
{
    g_autoptr(json_t) stored = parse("{'done':" DONE ",'open':" OPEN "}");
    g_auto(DoneRead) done = done_read_parse(stored);
    OpenRead open = open_read_parse(stored);
    assert_int_equal(done.epoch, 9);
    assert_int_equal(schema_find(done.columns, "name")->type, TYPE_TEXT);
    assert_int_equal(open.rows, 3);
    DoneRead from_members = done;
    from_members.stored = NULL;
    assert_stored_as(read_checkpoint_to_json(&from_members, &open), "{'done':" DONE ",'open':" OPEN "}");
}

TEST(a_complete_read_is_passed_on_untouched)
{
    g_autoptr(json_t) stored = parse("{'done':{'high':1,'unknown':true,'job':7},'open':" OPEN "}");
    g_auto(DoneRead) done = done_read_parse(stored);
    g_autoptr(json_t) next = read_checkpoint_to_json(&done, NULL);
    g_autofree char *text = read_checkpoint_done_text(next);
    assert_text(text, "{'high':1,'unknown':true,'job':7}");
}

TEST(no_checkpoint_is_no_read)
{
    g_auto(DoneRead) done = done_read_parse(NULL);
    assert_false(done.exists);
    assert_true(done.high == CURSOR_NONE);
    assert_null(open_read_parse(NULL).position);
    assert_stored_as(read_checkpoint_to_json(&done, NULL), "{}");
    assert_null(read_checkpoint_done_text(NULL));
    assert_null(read_checkpoint_distrusted(NULL));
}

TEST(a_distrusted_copy_loses_its_cursor_and_its_open_read)
{
    g_autoptr(json_t) stored = parse("{'done':{'job':7,'cursor':'id','high':40},'open':" OPEN "}");
    assert_stored_as(read_checkpoint_distrusted(stored), "{'done':{'job':7,'cursor':'','high':40}}");
    assert_stored_as(json_incref(stored), "{'done':{'job':7,'cursor':'id','high':40},'open':" OPEN "}");
}

TEST(the_checkpoints_of_events_and_logs_keep_their_keys)
{
    g_autoptr(json_t) events = parse("{'applied':12}");
    assert_stored_as(events_checkpoint_to_json(events_checkpoint_parse(events)), "{'applied':12}");
    g_autoptr(json_t) log = parse("{'version':6,'row':4294967295}");
    assert_stored_as(log_checkpoint_to_json(log_checkpoint_parse(log)), "{'version':6,'row':4294967295}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_checkpoint_is_written_as_it_was_stored),
        cmocka_unit_test(a_complete_read_is_passed_on_untouched),
        cmocka_unit_test(no_checkpoint_is_no_read),
        cmocka_unit_test(a_distrusted_copy_loses_its_cursor_and_its_open_read),
        cmocka_unit_test(the_checkpoints_of_events_and_logs_keep_their_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
