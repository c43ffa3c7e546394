#include "core/csv.h"

#include <string.h>

#include "core/error.h"

/* The quote that closes a field whose text starts at `at`, or `end`. */
static const char *closing_quote(const char *at, const char *end)
{
    while ((at = memchr(at, '"', end - at)) && at + 1 < end && at[1] == '"')
        at += 2;
    return at ? at : end;
}

static const char *read_quoted_field(const char *at, const char *end, CsvField *field)
{
    const char *quote = closing_quote(at + 1, end);
    *field = (CsvField){.text = at + 1, .length = quote - (at + 1), .quoted = TRUE};
    if (quote == end)
        return NULL;
    const char *after = quote + 1;
    if (after == end || *after != '\r')
        return after;
    gboolean ends_line = after + 1 == end || after[1] == '\n';
    return ends_line ? after + 1 : after;
}

static const char *read_bare_field(const char *at, const char *end, CsvField *field)
{
    const char *after = at;
    while (after < end && *after != ',' && *after != '\n')
        after++;
    *field = (CsvField){.text = at, .length = after - at};
    gboolean ends_line = after < end && *after == '\n';
    if (ends_line && field->length > 0 && after[-1] == '\r')
        field->length--;
    return after;
}

/* Returns the comma or line feed that follows the field, `end`, or NULL for a quote that is not closed. */
static const char *read_field(const char *at, const char *end, CsvField *field)
{
    gboolean is_quoted = at < end && *at == '"';
    return is_quoted ? read_quoted_field(at, end, field) : read_bare_field(at, end, field);
}

static gboolean is_field_end(const char *at, const char *end)
{
    return at == end || *at == ',' || *at == '\n';
}

static void undouble_quotes(CsvField *field)
{
    char *text = (char *)field->text;
    gsize kept = 0;
    for (gsize i = 0; i < field->length; i += 1 + (text[kept - 1] == '"'))
        text[kept++] = text[i];
    field->length = kept;
}

gssize csv_read_record(char *text, gsize length, gboolean is_all, GArray *fields, GError **error)
{
    const char *end = text + length, *after = NULL;
    g_array_set_size(fields, 0);
    if (length == 0)
        return 0;
    do {
        CsvField field;
        after = read_field(after ? after + 1 : text, end, &field);
        gboolean ran_out = !after || after == end;
        if (ran_out && !is_all)
            return 0;
        if (!after || !is_field_end(after, end)) {
            fail_as(error, ERROR_DATA, "a quoted field is not closed where it ends");
            return -1;
        }
        g_array_append_val(fields, field);
    } while (after < end && *after == ',');
    for (guint i = 0; i < fields->len; i++)
        if (g_array_index(fields, CsvField, i).quoted)
            undouble_quotes(&g_array_index(fields, CsvField, i));
    return after - text + (after < end);
}
