#include "connectors/postgres/log/pgoutput.h"
#include "core/schema/rounds.h"
#include "tests/fuzz/fuzz.h"

static void check_cells(const Batch *batch)
{
    for (guint row = 0; row < batch->rows; row++) {
        const Cell *cells = batch_row(batch, row);
        for (guint i = 0; i < schema_width(batch->schema); i++)
            if (cells[i].length < CELL_UNSENT ||
                (cells[i].length >= 0 && (gsize)cells[i].offset + cells[i].length > batch->bytes->len))
                abort();
        if (cells[0].length < CELL_NULL)
            abort();
    }
}

/* The input is messages, each after a byte with its length. Every row that comes out lies inside its batch,
 * and has its key. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Schema) columns = schema_new();
    schema_put(columns, &(Column){.name = "k", .type = TYPE_INT64});
    schema_put(columns, &(Column){.name = "b", .type = TYPE_BYTES});
    schema_put(columns, &(Column){.name = "m", .type = TYPE_OTHER, .pg_type = "numeric(19,2)[]"});
    schema_put(columns, &(Column){.name = "e", .type = TYPE_OTHER, .pg_type = "text[]"});
    g_autoptr(json_t) structure =
        json_pack("{si s{s{s{ss} s{ss ss ss}}}}", "id", 1, "layout", "notes", "m", "money scale", "2", "e",
                  "only labels", "", "label 1", "61", "delimiter", ":");
    LogTable table = {
        .columns = columns, .key = (char *[]){"k", NULL}, .keeps_deleted = size % 2, .structure = structure};
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_ptr_array_add(tables, &table);
    g_autoptr(Pgoutput) decoder = pgoutput_new(tables, &(LogState){.version_base = G_MAXINT64 / 4}, NULL);
    for (size_t at = 0; at < size && at + data[at] < size; at += data[at] + 1) {
        g_autofree char *message = g_memdup2(data + at, data[at] + 1);
        if (!pgoutput_decode(decoder, message + 1, data[at], NULL))
            break;
    }
    g_autoptr(LogChanges) changes = pgoutput_take(decoder);
    if (changes->tables[0].batch) {
        batch_fold(changes->tables[0].batch, table.key);
        check_cells(changes->tables[0].batch);
    }
    return 0;
}
