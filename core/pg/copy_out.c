#include "core/pg/copy_out.h"

#include <string.h>

#include "core/error.h"
#include "core/pg/quote.h"

/* The signature, no flags and no extension. The server sends it in one message with the first row. */
static const char BINARY_HEADER[] = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0";
enum { BINARY_HEADER_BYTES = sizeof BINARY_HEADER - 1, BINARY_TRAILER = 0xFFFF };

typedef struct {
    const CopyOut *copy;
    Batch *batch;
    gboolean past_header;
} Decoder;

gboolean pg_check_row_size(gsize bytes, GError **error)
{
    return bytes <= BATCH_MAX_ROW_BYTES ||
           fail_as(error, ERROR_INVALID, "a row is larger than %d MiB; leave out its largest column",
                   BATCH_MAX_ROW_BYTES >> 20);
}

static gboolean fail_malformed(GError **error)
{
    return fail_as(error, ERROR_TRANSIENT, "the server sent a row that does not fit the columns asked for");
}

/* From \x0a1b… to the bytes, in place. */
static Cell decode_bytea(Batch *batch, Cell cell)
{
    char *value = batch->bytes->str + cell.offset;
    gint32 length = 0;
    for (gint32 at = 2; at + 1 < cell.length; at += 2)
        value[length++] = (char)(g_ascii_xdigit_value(value[at]) * 16 + g_ascii_xdigit_value(value[at + 1]));
    g_string_truncate(batch->bytes, cell.offset + length);
    return (Cell){cell.offset, length};
}

Cell pg_store_text(Batch *batch, Type type, const char *value, gsize length)
{
    Cell cell = batch_store(batch, value, length);
    return type == TYPE_BYTES ? decode_bytea(batch, cell) : cell;
}

/* COPY TO never writes octal or hexadecimal escapes. */
static char unescape(char letter)
{
    static const char LETTERS[] = "bfnrtv", MEANINGS[] = "\b\f\n\r\t\v";
    const char *found = strchr(LETTERS, letter);
    return found ? MEANINGS[found - LETTERS] : letter;
}

static Cell store_escaped(Batch *batch, Type type, const char *at, const char *end)
{
    if (end - at == 2 && at[0] == '\\' && at[1] == 'N')
        return (Cell){0, CELL_NULL};
    gsize offset = batch->bytes->len;
    for (const char *slash; (slash = memchr(at, '\\', end - at)) && slash + 1 < end; at = slash + 2) {
        g_string_append_len(batch->bytes, at, slash - at);
        g_string_append_c(batch->bytes, unescape(slash[1]));
    }
    g_string_append_len(batch->bytes, at, end - at);
    Cell cell = {offset, (gint32)(batch->bytes->len - offset)};
    return type == TYPE_BYTES ? decode_bytea(batch, cell) : cell;
}

static gboolean add_text_row(Batch *batch, const char *row, gsize length, GError **error)
{
    guint width = schema_width(batch->schema);
    Cell *cells = batch_add_row(batch, NULL);
    const char *end = row + length;
    for (guint i = 0; i < width; i++) {
        const char *stop = memchr(row, i + 1 < width ? '\t' : '\n', end - row);
        if (!stop)
            return fail_malformed(error);
        cells[i] = store_escaped(batch, schema_column(batch->schema, i)->type, row, stop);
        row = stop + 1;
    }
    return TRUE;
}

/* Copies the row whole, and points the cells past the lengths inside it. */
static gboolean add_binary_row(Batch *batch, const char *row, gsize length, GError **error)
{
    guint16 fields = 0;
    if (length >= sizeof fields)
        memcpy(&fields, row, sizeof fields);
    if (fields == BINARY_TRAILER)
        return TRUE;
    guint width = schema_width(batch->schema);
    if (GUINT16_FROM_BE(fields) != width)
        return fail_malformed(error);
    batch->is_copy_data = TRUE;
    Cell *cells = batch_add_row(batch, NULL);
    gsize base = batch_store(batch, row, length).offset, at = sizeof fields;
    for (guint i = 0; i < width; i++) {
        gint32 size;
        if (at + sizeof size > length)
            return fail_malformed(error);
        memcpy(&size, row + at, sizeof size);
        size = GINT32_FROM_BE(size);
        at += sizeof size;
        cells[i] = (Cell){base + at, MAX(size, CELL_NULL)};
        at += MAX(size, 0);
    }
    return at == length || fail_malformed(error);
}

gboolean pg_decode_row(Batch *batch, const char *row, gsize length, GError **error)
{
    return batch->encoding == ENCODING_TEXT ? add_text_row(batch, row, length, error)
                                            : add_binary_row(batch, row, length, error);
}

/* The server sends each row as one message. */
static gboolean add_message(Decoder *decoder, const char *message, gsize length, GError **error)
{
    if (!pg_check_row_size(length, error))
        return FALSE;
    if (decoder->copy->encoding == ENCODING_TEXT || decoder->past_header)
        return pg_decode_row(decoder->batch, message, length, error);
    if (length < BINARY_HEADER_BYTES || memcmp(message, BINARY_HEADER, BINARY_HEADER_BYTES) != 0)
        return fail_malformed(error);
    decoder->past_header = TRUE;
    return add_binary_row(decoder->batch, message + BINARY_HEADER_BYTES, length - BINARY_HEADER_BYTES, error);
}

static gboolean send_batch(Decoder *decoder, gboolean is_last, GError **error)
{
    const CopyOut *copy = decoder->copy;
    gboolean ok = copy->sink.emit(copy->sink.context, decoder->batch, error);
    decoder->batch =
        (is_last || copy->batch_rows ? batch_new : batch_new_large)(copy->schema, copy->encoding);
    return ok && host_check(copy->host, error);
}

/* Asks batch_is_full(), and so the clock, only when the answer is known or libpq has run out of rows. */
static gboolean receive_rows(Pg *pg, Decoder *decoder, GError **error)
{
    guint most_rows = decoder->copy->batch_rows;
    for (;;) {
        char *message = NULL;
        int length = PQgetCopyData(pg_raw(pg), &message, TRUE);
        if (length < 0)
            return length == -1 || pg_fail(pg, error);
        gboolean ok = length == 0 || add_message(decoder, message, length, error);
        PQfreemem(message);
        if (!ok)
            return FALSE;
        const Batch *batch = decoder->batch;
        gboolean ask = length == 0 || batch->rows == most_rows || batch_size(batch) >= BATCH_TARGET_BYTES;
        if (ask && batch_is_full(batch, most_rows) && !send_batch(decoder, FALSE, error))
            return FALSE;
        if (length == 0 && !pg_receive(pg, error))
            return FALSE;
    }
}

gboolean pg_copy_out(Pg *pg, const CopyOut *copy, GError **error)
{
    const char *format = copy->as_stored ? "text, ENCODING 'SQL_ASCII'" : "text";
    g_autofree char *sql = sql_format("COPY (%s) TO STDOUT (FORMAT %s)", copy->select,
                                      copy->encoding == ENCODING_TEXT ? format : "binary");
    if (!pg_script(pg, sql, error))
        return FALSE;
    Decoder decoder = {copy, (copy->is_large ? batch_new_large : batch_new)(copy->schema, copy->encoding),
                       FALSE};
    g_autoptr(PGresult) outcome = receive_rows(pg, &decoder, error) ? pg_last_result(pg, error) : NULL;
    gboolean ok = outcome && (decoder.batch->rows == 0 || send_batch(&decoder, TRUE, error));
    batch_free(decoder.batch);
    return ok;
}
