#include "core/pg/copy_in.h"

#include <string.h>

enum { SEND_BYTES = 64 << 10, VERSION_COLUMNS = 5 };

typedef struct {
    Pg *pg;
    GError *error;
    gsize used;
    char bytes[SEND_BYTES];
} Output;

static void send_bytes(Output *out, const char *bytes, gsize length)
{
    if (!out->error && PQputCopyData(pg_raw(out->pg), bytes, (int)length) != 1)
        pg_fail(out->pg, &out->error);
    if (!out->error)
        pg_flush(out->pg, &out->error);
}

static void send_buffer(Output *out)
{
    send_bytes(out, out->bytes, out->used);
    out->used = 0;
}

static inline void put(Output *out, const void *data, gsize length)
{
    const char *bytes = data;
    while (G_UNLIKELY(length > SEND_BYTES - out->used)) {
        gsize room = SEND_BYTES - out->used;
        memcpy(out->bytes + out->used, bytes, room);
        out->used = SEND_BYTES;
        send_buffer(out);
        bytes += room;
        length -= room;
    }
    memcpy(out->bytes + out->used, bytes, length);
    out->used += length;
}

static inline void put_binary_cell(Output *out, const void *value, gint32 length)
{
    guint32 header = GUINT32_TO_BE((guint32)MAX(length, -1));
    put(out, &header, sizeof header);
    if (length > 0)
        put(out, value, length);
}

/* NULL when the row has no absent cell. */
static char *absent_flags(const Batch *batch, guint row)
{
    if (!batch_row_is_partial(batch, row))
        return NULL;
    char *flags = g_strnfill(schema_width(batch->schema), '.');
    for (guint i = 0; flags[i]; i++)
        if (batch_row(batch, row)[i].length == CELL_ABSENT)
            flags[i] = 'x';
    return flags;
}

static void put_binary_row(Output *out, const RowSet *set, guint row)
{
    guint width = schema_width(set->batch->schema);
    guint16 count = GUINT16_TO_BE(width + (set->with_versions ? VERSION_COLUMNS : 0));
    put(out, &count, sizeof count);
    const Cell *cells = batch_row(set->batch, row);
    for (guint i = 0; i < width; i++)
        put_binary_cell(out, batch_value(set->batch, cells[i]), cells[i].length);
    if (!set->with_versions)
        return;
    const RowVersion *version = batch_version(set->batch, row);
    g_autofree char *flags = absent_flags(set->batch, row);
    put_binary_cell(out, &(gint64){GINT64_TO_BE(version->earliest)}, 8);
    put_binary_cell(out, &(gint64){GINT64_TO_BE(version->latest)}, 8);
    put_binary_cell(out, &(char){version->deleted != 0}, 1);
    put_binary_cell(out, &(char){version->doubted != 0}, 1);
    put_binary_cell(out, flags, flags ? (gint32)width : -1);
}

/* Whether any of eight bytes is a backslash or below a space. */
static inline gboolean may_need_escape(const char *bytes)
{
    const guint64 ones = G_GUINT64_CONSTANT(0x0101010101010101);
    guint64 word;
    memcpy(&word, bytes, sizeof word);
    guint64 other = word ^ (ones * '\\');
    return ((((word - ones * ' ') & ~word) | ((other - ones) & ~other)) & (ones * 0x80)) != 0;
}

static void put_escaped(Output *out, const char *text, gsize length)
{
    gsize start = 0;
    for (gsize at = 0; at < length; at++) {
        while (at + 8 < length && !may_need_escape(text + at))
            at += 8;
        guchar c = text[at];
        if (c >= ' ' && c != '\\')
            continue;
        put(out, text + start, at - start);
        put(out, (char[]){'\\', '0' + (c >> 6), '0' + ((c >> 3) & 7), '0' + (c & 7)}, 4);
        start = at + 1;
    }
    put(out, text + start, length - start);
}

static void put_hex(Output *out, const guchar *bytes, gsize length)
{
    static const char digits[] = "0123456789abcdef";
    put(out, "\\\\x", 3);
    for (gsize i = 0; i < length; i++)
        put(out, (char[]){digits[bytes[i] >> 4], digits[bytes[i] & 15]}, 2);
}

static void put_text_row(Output *out, const RowSet *set, guint row)
{
    const Batch *batch = set->batch;
    const Cell *cells = batch_row(batch, row);
    for (guint i = 0; i < schema_width(batch->schema); i++) {
        if (i > 0)
            put(out, "\t", 1);
        if (cells[i].length < 0)
            put(out, "\\N", 2);
        else if (schema_column(batch->schema, i)->type == TYPE_BYTES)
            put_hex(out, (const guchar *)batch_value(batch, cells[i]), cells[i].length);
        else
            put_escaped(out, batch_value(batch, cells[i]), cells[i].length);
    }
    if (set->with_versions) {
        const RowVersion *version = batch_version(batch, row);
        g_autofree char *flags = absent_flags(batch, row);
        g_autofree char *tail =
            g_strjoin("\t", "", PG_INT(version->earliest), PG_INT(version->latest), PG_BOOL(version->deleted),
                      PG_BOOL(version->doubted), flags ? flags : "\\N", NULL);
        put(out, tail, strlen(tail));
    }
    put(out, "\n", 1);
}

static void put_rows(Output *out, const RowSet *set)
{
    const Batch *batch = set->batch;
    if (batch->is_copy_data && set->count == batch->rows && !set->with_versions &&
        batch->bytes->len > SEND_BYTES) {
        send_buffer(out);
        for (gsize at = 0; at < batch->bytes->len; at += SEND_BYTES)
            send_bytes(out, batch->bytes->str + at, MIN(batch->bytes->len - at, SEND_BYTES));
        return;
    }
    for (guint i = 0; i < set->count && !out->error; i++)
        (batch->encoding == ENCODING_PG_BINARY ? put_binary_row : put_text_row)(out, set, set->rows[i]);
}

gboolean pg_copy_in(Pg *pg, const char *target, const RowSet *rows, GError **error)
{
    gboolean binary = rows->batch->encoding == ENCODING_PG_BINARY;
    g_autofree char *sql = g_strdup_printf("COPY %s FROM STDIN%s", target, binary ? " (FORMAT binary)" : "");
    if (!pg_script(pg, sql, error))
        return FALSE;
    g_autofree Output *out = g_new(Output, 1);
    out->pg = pg;
    out->error = NULL;
    out->used = 0;
    if (binary)
        put(out, "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);
    put_rows(out, rows);
    if (binary)
        put(out, "\377\377", 2);
    send_buffer(out);
    if (out->error) {
        g_propagate_error(error, out->error);
        return FALSE;
    }
    if (PQputCopyEnd(pg_raw(pg), NULL) != 1)
        return pg_fail(pg, error);
    g_autoptr(PGresult) result = pg_last_result(pg, error);
    return result != NULL;
}
