#include "core/pg/copy_out.h"
#include "tests/fuzz/fuzz.h"

enum { WIDTH = 3, BYTES_COLUMN = 1, SEPARATOR = 0xfe, NULL_TEXT = 0xfd };

typedef struct {
    const guchar *bytes;
    gint32 length;
} Value;

static Batch *batch_of(Encoding encoding)
{
    g_autoptr(Schema) columns = schema_new();
    schema_put(columns, &(Column){.name = "a", .type = TYPE_TEXT});
    schema_put(columns, &(Column){.name = "b", .type = TYPE_BYTES});
    schema_put(columns, &(Column){.name = "c", .type = TYPE_TEXT});
    return batch_new(columns, encoding);
}

static void write_text(GString *row, const Value *value, guint column)
{
    static const char SPECIAL[] = "\b\f\n\r\t\v\\", LETTERS[] = "bfnrtv\\";
    g_string_append(row, value->length < 0 ? "\\N" : column == BYTES_COLUMN ? "\\\\x" : "");
    for (gint32 i = 0; i < value->length; i++) {
        const char *special = value->bytes[i] ? strchr(SPECIAL, value->bytes[i]) : NULL;
        if (column == BYTES_COLUMN)
            g_string_append_printf(row, "%02x", value->bytes[i]);
        else if (special)
            g_string_append_c(g_string_append_c(row, '\\'), LETTERS[special - SPECIAL]);
        else
            g_string_append_c(row, (char)value->bytes[i]);
    }
    g_string_append_c(row, column + 1 < WIDTH ? '\t' : '\n');
}

static void write_binary(GString *row, const Value *value, guint column)
{
    g_string_append_len(row, "\0\3", column == 0 ? 2 : 0);
    g_string_append_len(row, (const char *)&(gint32){GINT32_TO_BE(value->length)}, sizeof(gint32));
    g_string_append_len(row, (const char *)value->bytes, MAX(value->length, 0));
}

/* Twice, so that the second row starts within the batch. */
static void check_round_trip(const Value *values, Encoding encoding)
{
    g_autoptr(GString) row = g_string_new(NULL);
    for (guint i = 0; i < WIDTH; i++)
        (encoding == ENCODING_TEXT ? write_text : write_binary)(row, &values[i], i);
    g_autoptr(Batch) batch = batch_of(encoding);
    for (guint number = 0; number < 2; number++) {
        g_assert_true(pg_decode_row(batch, row->str, row->len, NULL));
        g_assert_true(!batch->is_copy_data || pg_row_offset(batch, number) == number * row->len);
        for (guint i = 0; i < WIDTH; i++) {
            Cell cell = batch_row(batch, number)[i];
            g_assert_cmpint(cell.length, ==, values[i].length);
            g_assert_true(cell.length <= 0 ||
                          memcmp(batch_value(batch, cell), values[i].bytes, cell.length) == 0);
        }
    }
}

static void check_as_row(const uint8_t *data, size_t size, Encoding encoding)
{
    g_autoptr(Batch) batch = batch_of(encoding);
    if (!pg_decode_row(batch, (const char *)data, size, NULL) || batch->rows == 0)
        return;
    for (const Cell *cell = batch->cells; cell < batch->cells + WIDTH; cell++)
        g_assert_true(cell->length == CELL_NULL ||
                      (cell->length >= 0 && (gsize)cell->offset + cell->length <= batch->bytes->len));
}

/* Taken as a row, the input is refused or gives cells that lie inside the batch. Taken as three values, and
 * written as the server writes them, it comes back unchanged. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Value values[WIDTH];
    const guchar *at = data, *end = data + size;
    for (guint i = 0; i < WIDTH; i++) {
        const guchar *stop = memchr(at, SEPARATOR, end - at);
        gint32 length = (gint32)((stop ? stop : end) - at);
        values[i] = (Value){at, length == 1 && *at == NULL_TEXT ? CELL_NULL : length};
        at = stop ? stop + 1 : end;
    }
    for (Encoding encoding = ENCODING_TEXT; encoding <= ENCODING_PG_BINARY; encoding++) {
        check_as_row(data, size, encoding);
        check_round_trip(values, encoding);
    }
    return 0;
}
