#include "tests/unit/unit.h"

#include "connectors/postgres/log/pgoutput.h"

enum { HEADER = 25 };

/* `body` is followed by `zeros` bytes, which are never touched and so take no memory. */
static void feed(Pgoutput *decoder, const char *body, gsize length, gsize zeros)
{
    g_autofree char *message = g_malloc0(HEADER + length + zeros);
    message[0] = 'w';
    memcpy(message + HEADER, body, length);
    assert_true(pgoutput_decode(decoder, message, HEADER + length + zeros, NULL));
}

/* An insert into a table (k, big), where `big` has 272 MiB. */
static LogChanges *decode_large_insert(Schema *columns)
{
    static const char RELATION[] = "R\0\0\0\1s\0t\0d\0\2\1k\0--------\0big\0--------";
    static const char INSERT[] = "I\0\0\0\1N\0\2t\0\0\0\1"
                                 "7t\x11\0\0\0";
    g_autoptr(json_t) structure = json_pack("{si}", "id", 1);
    LogTable table = {.columns = columns, .key = (char *[]){"k", NULL}, .structure = structure};
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_ptr_array_add(tables, &table);
    g_autoptr(Pgoutput) decoder = pgoutput_new(tables, &(LogState){0}, NULL);
    feed(decoder, "B", 1, 20);
    feed(decoder, RELATION, sizeof RELATION - 1, 0);
    feed(decoder, INSERT, sizeof INSERT - 1, 0x11000000);
    return pgoutput_take(decoder);
}

static void a_row_is_too_large_only_by_its_selected_columns_and_never_stops_the_log(void **state)
{
    (void)state;
    g_autoptr(Schema) narrow = schema_new();
    schema_put(narrow, &(Column){.name = "k", .type = TYPE_INT64});
    g_autoptr(LogChanges) kept = decode_large_insert(narrow);
    assert_null(kept->tables[0].lack);
    assert_int_equal(kept->tables[0].batch->rows, 1);

    g_autoptr(Schema) wide = schema_copy(narrow);
    schema_put(wide, &(Column){.name = "big", .type = TYPE_TEXT});
    g_autoptr(LogChanges) left = decode_large_insert(wide);
    assert_non_null(left->tables[0].lack);
    assert_null(left->tables[0].batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_is_too_large_only_by_its_selected_columns_and_never_stops_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
