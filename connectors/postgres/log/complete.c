/* Reads from the table what the log leaves out of a row: generated columns, and large values that did not
 * change. They may be newer than the row, but then the change that made them is still to come.
 *
 * Until they are sent on, cells are in the database's character set, as the log has them. */
#include "connectors/postgres/charset.h"
#include "connectors/postgres/columns.h"
#include "connectors/postgres/log/log.h"
#include "core/pg/copy_out.h"
#include "core/pg/types.h"
#include "core/schema/cursor.h"
#include "core/strv.h"

typedef struct {
    const LogTable *table;
    Batch *batch;
    gboolean all;
    gboolean key_repeats; /* a delete counts only if no other row has the key */
    BatchSink sink;
    guint sent; /* rows of `batch` */
} Completion;

static gboolean is_wanted(const Completion *completion, guint row, guint column)
{
    gint32 length = batch_row(completion->batch, row)[column].length;
    if (batch_version(completion->batch, row)->deleted)
        return completion->key_repeats;
    return length == CELL_UNSENT || (completion->all && length == CELL_ABSENT);
}

static void append_key_cell(GString *sql, const Batch *batch, guint row, guint column)
{
    Cell cell = batch_row(batch, row)[column];
    const Column *described = schema_column(batch->schema, column);
    g_autofree char *bytes =
        cell.length < 0 ? NULL : g_base64_encode((const guchar *)batch_value(batch, cell), cell.length);
    sql_append(sql,
               described->type == TYPE_BYTES
                   ? ", decode(%L, 'base64')::%s"
                   : ", convert_from(decode(%L, 'base64'), current_setting('server_encoding'))::%s",
               bytes, pg_type_of(described));
}

/* The rows that lack a value, as VALUES of their number and key. Notes the columns that they lack. */
static GString *lacking_rows(const Completion *completion, gboolean *lacked)
{
    const Batch *batch = completion->batch;
    GString *sql = g_string_new(NULL);
    for (guint row = 0; row < batch->rows; row++) {
        gboolean lacks = FALSE;
        for (guint column = 0; column < schema_width(batch->schema); column++)
            if (is_wanted(completion, row, column))
                lacks = lacked[column] = TRUE;
        if (!lacks)
            continue;
        sql_append(sql, "%s(%d", sql->len ? ", " : "", (gint64)row);
        FOR_EACH_STRING(name, completion->table->key)
            append_key_cell(sql, batch, row, schema_index(batch->schema, name));
        g_string_append_c(sql, ')');
    }
    return sql;
}

/* Gives the table's columns, NULL where no row lacks them, and last the row's number. */
static char *build_select(const LogTable *table, const char *rows, const gboolean *lacked)
{
    GString *sql = g_string_new("SELECT ");
    FOR_EACH(const Column, column, table->columns->columns) {
        g_autofree char *value = postgres_column_sql(column);
        sql_append(sql, "%s, ", lacked[column_index] ? value : "NULL");
    }
    sql_append(sql, "wanted.column1 FROM (VALUES %s) wanted JOIN %I.%I t ON true", rows,
               table->entity->schema_name, table->entity->table_name);
    for (guint i = 0; table->key[i]; i++) {
        g_autofree char *value = postgres_column_sql(schema_find(table->columns, table->key[i]));
        sql_append(sql, " AND %s = wanted.column%d", value, (gint64)i + 2);
    }
    return g_string_free(g_string_append(sql, " ORDER BY wanted.column1"), FALSE);
}

/* Moves the next row on. `found` may be NULL. */
static void move_row(Completion *completion, Batch *into, const Batch *found, guint found_row)
{
    const Batch *batch = completion->batch;
    guint row = completion->sent++;
    RowVersion version = *batch_version(batch, row);
    version.deleted = version.deleted && !found;
    Cell *cells = batch_add_row(into, &version);
    for (guint column = 0; column < schema_width(batch->schema); column++) {
        gboolean fills = found && is_wanted(completion, row, column);
        const Batch *from = fills ? found : batch;
        Cell cell = batch_row(from, fills ? found_row : row)[column];
        cells[column] = cell.length >= 0 ? batch_store(into, batch_value(from, cell), cell.length)
                                         : (Cell){0, MAX(cell.length, CELL_ABSENT)};
    }
}

static gboolean send_found(gpointer context, Batch *batch, GError **error)
{
    Completion *completion = context;
    g_autoptr(Batch) found = batch;
    Batch *filled = batch_new(completion->batch->schema, ENCODING_TEXT);
    for (guint i = 0; i < found->rows; i++) {
        gint64 row = cursor_value(found, i, (int)schema_width(filled->schema));
        while (completion->sent <= row && completion->sent < completion->batch->rows)
            move_row(completion, filled, completion->sent == row ? found : NULL, i);
    }
    return completion->sink.emit(completion->sink.context, filled, error);
}

gboolean log_complete(Source *source, const LogTable *table, Batch *batch, gboolean all, BatchSink sink,
                      GError **error)
{
    g_autoptr(Batch) taken = batch;
    Decoding decoding = {charset_of(pg_of(source)), sink};
    sink = charset_sink(&decoding);
    Completion completion = {table, batch, all, json_flag(table->structure, "repeats"), sink, 0};
    g_autofree gboolean *lacked = g_new0(gboolean, schema_width(table->columns));
    g_autoptr(GString) rows = lacking_rows(&completion, lacked);
    if (rows->len == 0)
        return sink.emit(sink.context, g_steal_pointer(&taken), error);
    g_autofree char *select = build_select(table, rows->str, lacked);
    g_autoptr(Schema) numbered = schema_copy(table->columns);
    /* No column of a table can have this name. */
    schema_put(numbered, &(Column){.name = "ctid", .type = TYPE_INT64});
    CopyOut copy = {
        select,           numbered, ENCODING_TEXT, .host = host_of(source), .sink = {send_found, &completion},
        .as_stored = TRUE};
    if (!pg_copy_out(pg_of(source), &copy, error))
        return FALSE;
    Batch *rest = batch_new(batch->schema, ENCODING_TEXT);
    while (completion.sent < batch->rows)
        move_row(&completion, rest, NULL, 0);
    return sink.emit(sink.context, rest, error);
}
