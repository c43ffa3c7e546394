#include "connectors/mysql/statement.h"

#include <mysqld_error.h>
#include <string.h>

#include "connectors/mysql/types.h"
#include "core/error.h"

enum { KEPT_OF_LARGE_ROW = 16 << 10 };

struct MariaStatement {
    Maria *db;
    MYSQL_STMT *handle;
    MariaBuffer *buffers;
    guint width;
    gboolean rows_pending;
    guint withheld; /* values that the server was seen to leave out */
};

static gboolean fail_statement(MariaStatement *statement, GError **error)
{
    maria_fail(statement->db, statement->handle, error);
    /* The server's own error ends the result, and this one is worth another try in the same snapshot. */
    if (statement->db->last_error == ER_OUT_OF_SORTMEMORY)
        statement->rows_pending = FALSE;
    return FALSE;
}

MariaStatement *maria_prepare(Maria *db, const char *sql, GError **error)
{
    g_autoptr(MariaStatement) statement = g_new0(MariaStatement, 1);
    statement->db = db;
    statement->handle = mysql_stmt_init(db->mysql);
    maria_enter(db);
    g_autofree char *tagged = g_strconcat(db->tag, sql, NULL);
    int failed = mysql_stmt_prepare(statement->handle, tagged, strlen(tagged));
    return !failed || fail_statement(statement, error) ? g_steal_pointer(&statement) : NULL;
}

void maria_statement_free(MariaStatement *statement)
{
    /* The library would read all the remaining rows first. */
    if (statement->rows_pending)
        maria_hang_up(statement->db);
    maria_enter(statement->db);
    mysql_stmt_close(statement->handle);
    g_free(statement->buffers);
    g_free(statement);
}

void maria_describe_result(const MariaStatement *statement, Entity *entity)
{
    const MYSQL_FIELD *fields = mariadb_stmt_fetch_fields(statement->handle);
    entity->type_notes = json_object();
    for (guint i = 0; i < mysql_stmt_field_count(statement->handle); i++) {
        maria_put_column(entity->columns, &fields[i]);
        maria_note_field(entity->type_notes, &fields[i]);
    }
}

/* While the server converts results to UTF-8, it gives that as the character set of all text. The character
 * sets that the library does not know are newer collations of Unicode. */
json_t *maria_declared_columns(Maria *db, const char *sql, GError **error)
{
    if (!maria_run(db, "SET character_set_results = NULL", error))
        return NULL;
    g_autoptr(MariaStatement) statement = maria_prepare(db, sql, error);
    if (!statement || !maria_run(db, "SET character_set_results = utf8mb4", error))
        return NULL;
    json_t *declared = json_object();
    const MYSQL_FIELD *fields = mariadb_stmt_fetch_fields(statement->handle);
    for (guint i = 0; i < mysql_stmt_field_count(statement->handle); i++) {
        const MARIADB_CHARSET_INFO *charset = mariadb_get_charset_by_nr(fields[i].charsetnr);
        json_object_set_new(declared, fields[i].name,
                            json_pack("{ss* ss*}", "type", fields[i].type == MYSQL_TYPE_BIT ? "bit" : NULL,
                                      "charset", charset ? charset->csname : NULL));
    }
    return declared;
}

static gboolean bind_buffers(MariaStatement *statement, GError **error)
{
    guint width = statement->width = mysql_stmt_field_count(statement->handle);
    MYSQL_FIELD *fields = mariadb_stmt_fetch_fields(statement->handle);
    g_autofree MYSQL_BIND *bindings = g_new(MYSQL_BIND, width);
    statement->buffers = g_new0(MariaBuffer, width);
    for (guint i = 0; i < width; i++)
        bindings[i] = maria_buffer_bind(&statement->buffers[i], &fields[i]);
    return !mysql_stmt_bind_result(statement->handle, bindings) || fail_statement(statement, error);
}

gboolean maria_execute(MariaStatement *statement, GArray *parameters, GError **error)
{
    /* A read-only transaction does not stop SELECT … INTO OUTFILE. */
    if (mysql_stmt_field_count(statement->handle) == 0 ||
        mysql_stmt_param_count(statement->handle) != parameters->len)
        return fail_as(error, ERROR_INVALID, "the query must be one SELECT that gives rows");
    maria_enter(statement->db);
    statement->rows_pending = TRUE;
    if (mysql_stmt_bind_param(statement->handle, (MYSQL_BIND *)(gpointer)parameters->data) ||
        mysql_stmt_execute(statement->handle))
        return fail_statement(statement, error);
    return bind_buffers(statement, error);
}

gboolean maria_next_row(MariaStatement *statement, gboolean *more, GError **error)
{
    maria_enter(statement->db);
    int status = mysql_stmt_fetch(statement->handle);
    *more = status == 0 || status == MYSQL_DATA_TRUNCATED;
    if (status == MYSQL_NO_DATA)
        statement->rows_pending = FALSE;
    else if (!*more)
        return fail_statement(statement, error);
    return TRUE;
}

static gsize value_size(const MariaStatement *statement, guint column)
{
    const MariaBuffer *buffer = &statement->buffers[column];
    return buffer->is_null ? 0 : buffer->length;
}

static char *too_large_reason(const MariaStatement *statement, const Schema *schema)
{
    guint largest = 0;
    for (guint i = 1; i < schema_width(schema); i++)
        if (value_size(statement, i) > value_size(statement, largest))
            largest = i;
    return g_strdup_printf("it is larger than %d MiB, and is kept here without its long values;"
                           " shorten or leave out the column %s",
                           BATCH_MAX_ROW_BYTES >> 20, schema_column(schema, largest)->name);
}

/* MySQL sends no text for a JSON value that is larger than its max_allowed_packet, as may be on a replica. */
static void note_withheld(MariaStatement *statement, Batch *batch, guint column)
{
    statement->withheld++;
    batch_set_fault(batch, g_strdup_printf("its column %s is larger than the server's max_allowed_packet;"
                                           " raise that setting",
                                           schema_column(batch->schema, column)->name));
}

void maria_store_row(MariaStatement *statement, Batch *batch)
{
    guint width = schema_width(batch->schema);
    gsize size = 0;
    for (guint i = 0; i < width; i++)
        size += value_size(statement, i);
    gboolean too_large = size > BATCH_MAX_ROW_BYTES;
    Cell *cells = batch_add_row(batch, NULL);
    for (guint i = 0; i < width; i++) {
        const MariaBuffer *buffer = &statement->buffers[i];
        if (buffer->is_null || (too_large && buffer->length > KEPT_OF_LARGE_ROW))
            continue;
        if (buffer->length == 0 && buffer->field->type == MYSQL_TYPE_JSON)
            note_withheld(statement, batch, i);
        gsize start = batch->bytes->len;
        maria_buffer_append(buffer, statement->handle, i, batch->bytes);
        cells[i] = (Cell){start, (gint32)(batch->bytes->len - start)};
    }
    if (too_large)
        batch_set_fault(batch, too_large_reason(statement, batch->schema));
}

/* MySQL fails a query that recurses too deep. MariaDB ends it early, with a warning. */
static gboolean check_complete(const MariaStatement *statement, GError **error)
{
    enum { RESULT_INCOMPLETE = 1931 };
    guint count = 0;
    if (mariadb_connection(statement->db->mysql) &&
        !maria_count_warnings(statement->db, RESULT_INCOMPLETE, &count, error))
        return FALSE;
    return count == 0 || fail_as(error, ERROR_INVALID,
                                 "the server cut the result short; raise its max_recursive_iterations, or"
                                 " remove the query's LIMIT ROWS EXAMINED");
}

/* A function whose result would pass max_allowed_packet gives NULL, and only a warning tells of it. */
gboolean maria_check_nothing_dropped(const MariaStatement *statement, GError **error)
{
    guint dropped;
    if (!check_complete(statement, error) ||
        !maria_count_warnings(statement->db, ER_WARN_ALLOWED_PACKET_OVERFLOWED, &dropped, error))
        return FALSE;
    return dropped <= statement->withheld ||
           fail_as(error, ERROR_INVALID,
                   "the server gave NULL for a value that a function made larger than its"
                   " max_allowed_packet; raise that setting, or select the value's parts");
}

gint64 maria_get_integer(const MariaStatement *statement, guint column)
{
    const MariaBuffer *buffer = &statement->buffers[column];
    return buffer->is_null ? 0 : buffer->integer;
}

gboolean maria_get_value(const MariaStatement *statement, guint column, GString *text)
{
    const MariaBuffer *buffer = &statement->buffers[column];
    g_string_truncate(text, 0);
    if (!buffer->is_null)
        maria_buffer_append(buffer, statement->handle, column, text);
    return !buffer->is_null;
}

static json_t *row_to_json(const MariaStatement *statement)
{
    json_t *row = json_object();
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < statement->width; i++)
        if (maria_get_value(statement, i, text))
            json_object_set_new(row, statement->buffers[i].field->name, json_from_text(text->str));
    return row;
}

json_t *maria_query(Maria *db, const char *sql, const char *const *arguments, GError **error)
{
    g_autoptr(GArray) parameters = maria_parameters_new();
    FOR_EACH_STRING(argument, arguments)
        maria_parameters_add(parameters, TYPE_TEXT, argument, -1);
    g_autoptr(MariaStatement) statement = maria_prepare(db, sql, error);
    if (!statement || !maria_execute(statement, parameters, error))
        return NULL;
    g_autoptr(json_t) rows = json_array();
    for (gboolean more; maria_next_row(statement, &more, error);) {
        if (!more)
            return g_steal_pointer(&rows);
        json_array_append_new(rows, row_to_json(statement));
    }
    return NULL;
}
