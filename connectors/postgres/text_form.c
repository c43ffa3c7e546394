#include "connectors/postgres/text_form.h"

#include <sodium.h>
#include <string.h>

#include "core/pg/copy_out.h"
#include "core/schema/catalog.h"

enum { LONGEST_LABEL = 255 };

typedef struct {
    gboolean is_array;
    char delimiter;
    int money_scale;
    GHashTable *labels; /* in hex; NULL unless the values, or their elements, are labels */
} TextForm;

struct TextForms {
    guint count;
    TextForm of[];
};

static GHashTable *labels_of(const json_t *notes)
{
    GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const char *name;
    json_t *note;
    json_object_foreach((json_t *)notes, name, note)
        if (g_str_has_prefix(name, "label "))
            g_hash_table_add(labels, g_strdup(json_string_value(note)));
    return labels;
}

static TextForm form_of(const Column *column, const json_t *type_notes)
{
    const json_t *notes = json_object_get(type_notes, column->name);
    const char *type = column->pg_type ? column->pg_type : "", *delimiter = json_text(notes, "delimiter");
    TextForm form = {g_str_has_suffix(type, "[]"), ',', money_scale_of(type_notes, column), NULL};
    if (delimiter && g_str_equal(type, "text[]"))
        form.delimiter = *delimiter;
    if (json_text(notes, "only labels"))
        form.labels = labels_of(notes);
    return form;
}

TextForms *text_forms_new(const Schema *columns, const json_t *type_notes)
{
    TextForms *forms = g_malloc(sizeof *forms + schema_width(columns) * sizeof(TextForm));
    forms->count = schema_width(columns);
    FOR_EACH(const Column, column, columns->columns)
        forms->of[column_index] = form_of(column, type_notes);
    return forms;
}

void text_forms_free(TextForms *forms)
{
    for (guint i = 0; i < forms->count; i++)
        g_clear_pointer(&forms->of[i].labels, g_hash_table_unref);
    g_free(forms);
}

/* Whatever its symbol and separators, money is written with every digit of its smallest unit. So with a
 * scale of 2, "-$ 1.025,50" is -1025.50. Some locales put a negative amount in brackets. */
static void append_amount(GString *out, const char *text, gsize length, int scale)
{
    if (memchr(text, '-', length) || memchr(text, '(', length))
        g_string_append_c(out, '-');
    gsize start = out->len;
    for (gsize i = 0; i < length; i++)
        if (g_ascii_isdigit(text[i]))
            g_string_append_c(out, text[i]);
    if (scale > 0 && out->len - start > (gsize)scale)
        g_string_insert_c(out, (gssize)(out->len - scale), '.');
}

/* Walks the text of an array, such as [0:1]={{"a b",NULL}}. */
typedef struct {
    const char *at, *end;
    char delimiter;
} ArrayText;

static ArrayText array_text(const char *text, gsize length, char delimiter, GString *out)
{
    const char *brace = memchr(text, '{', length);
    if (out && brace)
        g_string_append_len(out, text, brace - text);
    return (ArrayText){brace ? brace : text + length, text + length, delimiter};
}

static void take_element(ArrayText *array, GString *element)
{
    gboolean quoted = *array->at == '"';
    g_string_truncate(element, 0);
    for (array->at += quoted; array->at < array->end; array->at++) {
        char byte = *array->at;
        if (quoted ? byte == '"' : byte == array->delimiter || byte == '}')
            break;
        if (byte == '\\' && array->at + 1 < array->end)
            byte = *++array->at;
        g_string_append_c(element, byte);
    }
    array->at += quoted && array->at < array->end;
}

/* Sets `element` to the next one that is not NULL; FALSE after the last. What it passes on the way goes to
 * `out`, if that is given, with commas for delimiters. */
static gboolean array_next(ArrayText *array, GString *element, GString *out)
{
    while (array->at < array->end) {
        char byte = *array->at;
        if (byte == '{' || byte == '}' || byte == array->delimiter) {
            array->at++;
            if (out)
                g_string_append_c(out, byte == array->delimiter ? ',' : byte);
            continue;
        }
        take_element(array, element);
        if (byte == '"' || !g_str_equal(element->str, "NULL"))
            return TRUE;
        if (out)
            g_string_append(out, "NULL");
    }
    return FALSE;
}

/* As the server writes an element of a text[]. */
static void append_element(GString *out, const GString *element)
{
    gboolean plain = element->len > 0 && g_ascii_strcasecmp(element->str, "NULL") != 0 &&
                     !strpbrk(element->str, "\"\\{}, \t\n\r\v\f");
    g_string_append(out, plain ? "" : "\"");
    for (gsize i = 0; i < element->len; i++) {
        if (element->str[i] == '"' || element->str[i] == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, element->str[i]);
    }
    g_string_append(out, plain ? "" : "\"");
}

static void append_array(GString *out, const TextForm *form, const char *text, gsize length)
{
    g_autoptr(GString) element = g_string_new(NULL);
    ArrayText array = array_text(text, length, form->delimiter, out);
    while (array_next(&array, element, out)) {
        if (form->money_scale == NOT_MONEY)
            append_element(out, element);
        else
            append_amount(out, element->str, element->len, form->money_scale);
    }
}

Cell text_forms_store(const TextForms *forms, Batch *batch, guint column, const char *value, gsize length)
{
    const TextForm *form = &forms->of[column];
    if (form->money_scale == NOT_MONEY && form->delimiter == ',')
        return pg_store_text(batch, schema_column(batch->schema, column)->type, value, length);
    gsize offset = batch->bytes->len;
    if (form->is_array)
        append_array(batch->bytes, form, value, length);
    else
        append_amount(batch->bytes, value, length, form->money_scale);
    return (Cell){offset, (gint32)(batch->bytes->len - offset)};
}

static gboolean is_label(const TextForm *form, const char *text, gsize length)
{
    char hex[2 * LONGEST_LABEL + 1];
    return length <= LONGEST_LABEL &&
           g_hash_table_contains(form->labels, sodium_bin2hex(hex, sizeof hex, (const guchar *)text, length));
}

gboolean text_forms_has_unknown_label(const TextForms *forms, guint column, const char *value, gsize length)
{
    const TextForm *form = &forms->of[column];
    if (!form->labels)
        return FALSE;
    if (!form->is_array)
        return !is_label(form, value, length);
    g_autoptr(GString) element = g_string_new(NULL);
    ArrayText array = array_text(value, length, form->delimiter, NULL);
    while (array_next(&array, element, NULL))
        if (!is_label(form, element->str, element->len))
            return TRUE;
    return FALSE;
}
