#include "connectors/mysql/types.h"

#include <string.h>

#include "core/digest.h"

enum { BINARY_CHARSET = 63 };

/* MariaDB sends JSON, UUID and address columns as text, with a note of what they are. */
static gboolean has_note(const MYSQL_FIELD *field, enum mariadb_field_attr_t kind, const char *text)
{
    MARIADB_CONST_STRING note;
    mariadb_field_attr(&note, field, kind);
    return note.length == strlen(text) && memcmp(note.str, text, note.length) == 0;
}

static Column string_column(const MYSQL_FIELD *field)
{
    /* jsonb would drop repeated keys and spacing, which MariaDB keeps. */
    if (field->type == MYSQL_TYPE_JSON || has_note(field, MARIADB_FIELD_ATTR_FORMAT_NAME, "json"))
        return (Column){.type = TYPE_JSON, .pg_type = g_strdup("json")};
    if (has_note(field, MARIADB_FIELD_ATTR_DATA_TYPE_NAME, "uuid"))
        return (Column){.type = TYPE_UUID};
    gboolean bytes = field->charsetnr == BINARY_CHARSET && field->type != MYSQL_TYPE_NULL;
    return (Column){.type = bytes ? TYPE_BYTES : TYPE_TEXT};
}

static Column decimal_column(gulong precision, guint scale)
{
    return (Column){.type = TYPE_DECIMAL, .precision = (int)precision, .scale = (int)scale};
}

static Column integer_column(gulong bits, gboolean is_signed)
{
    bits += !is_signed;
    if (bits > 64)
        return decimal_column(20, 0);
    return (Column){.type = bits <= 16 ? TYPE_INT16 : bits <= 32 ? TYPE_INT32 : TYPE_INT64};
}

static Column column_for(const MYSQL_FIELD *field)
{
    if ((int)field->type == MARIA_TYPE_VECTOR)
        return (Column){.type = TYPE_OTHER, .pg_type = g_strdup("real[]")};
    gboolean is_signed = !(field->flags & UNSIGNED_FLAG);
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_YEAR:
        return (Column){.type = TYPE_INT16};
    case MYSQL_TYPE_SHORT:
        return integer_column(16, is_signed);
    case MYSQL_TYPE_INT24:
        return integer_column(24, is_signed);
    case MYSQL_TYPE_LONG:
        return integer_column(32, is_signed);
    case MYSQL_TYPE_LONGLONG:
        return integer_column(64, is_signed);
    case MYSQL_TYPE_BIT:
        return integer_column(field->length, FALSE);
    case MYSQL_TYPE_DECIMAL:
    case MYSQL_TYPE_NEWDECIMAL:
        /* The length counts the sign and the point. */
        return decimal_column(MAX(field->length - is_signed - (field->decimals > 0), 1), field->decimals);
    case MYSQL_TYPE_FLOAT:
        return (Column){.type = TYPE_FLOAT32};
    case MYSQL_TYPE_DOUBLE:
        return (Column){.type = TYPE_FLOAT64};
    case MYSQL_TYPE_DATE:
        return (Column){.type = TYPE_DATE};
    case MYSQL_TYPE_DATETIME:
        return (Column){.type = TYPE_TIMESTAMP};
    case MYSQL_TYPE_TIMESTAMP:
        return (Column){.type = TYPE_INSTANT};
    case MYSQL_TYPE_TIME:
        return (Column){.type = TYPE_OTHER, .pg_type = g_strdup("interval")};
    default:
        return string_column(field);
    }
}

void maria_put_column(Schema *schema, const MYSQL_FIELD *field)
{
    Column column = column_for(field);
    column.name = field->name;
    column.nullable = !(field->flags & NOT_NULL_FLAG);
    schema_put(schema, &column);
    g_free(column.pg_type);
}

GStrv maria_labels(const char *declared_type)
{
    if (!g_str_has_prefix(declared_type, "enum('") && !g_str_has_prefix(declared_type, "set('"))
        return NULL;
    const char *first = strchr(declared_type, '(') + strlen("('");
    g_autofree char *list = g_strndup(first, MAX(strlen(first), strlen("')")) - strlen("')"));
    return *list ? g_strsplit(list, "','", -1) : g_strdupv((char *[]){list, NULL});
}

/* ALTER TABLE rounds, cuts or pads values to their column's new type, and leaves the cursor alone. */
static json_t *field_notes(const MYSQL_FIELD *field, Type type)
{
    gboolean is_fixed = field->type == MYSQL_TYPE_STRING;
    json_int_t length = (json_int_t)field->length;
    if (field->flags & (ENUM_FLAG | SET_FLAG))
        return json_object();
    if (type == TYPE_TEXT)
        return json_pack("{sI si}", "length", length, "trailing spaces", !is_fixed);
    if (type == TYPE_BYTES)
        return json_pack("{sI so}", "length", length, "padding",
                         json_sprintf("%lu", is_fixed ? field->length : 0));
    return type_is_integer(type) ? json_object() : json_pack("{si}", "scale", (int)field->decimals);
}

void maria_note_field(json_t *type_notes, const MYSQL_FIELD *field)
{
    Column column = column_for(field);
    json_object_set_new(type_notes, field->name, field_notes(field, column.type));
    g_free(column.pg_type);
}

void maria_note_declared(json_t *notes, const json_t *declared)
{
    const char *charset = json_text(declared, "charset"), *expression = json_text(declared, "expression");
    /* By their places, so that a label added at the end is only one more note. */
    g_auto(GStrv) labels = maria_labels(json_text(declared, "type"));
    for (guint i = 0; labels && labels[i]; i++) {
        g_autofree char *name = g_strdup_printf("label %u", i + 1);
        json_object_set_new(notes, name, json_from_text(labels[i]));
    }
    /* The server converts text to a new character set, but by way of a binary type the bytes stay and mean
     * something else. They mean the same in these. */
    if (charset) {
        gboolean is_utf8 = g_str_has_prefix(charset, "utf8") || g_str_equal(charset, "ascii");
        json_object_set_new(notes, "charset", json_string(is_utf8 ? "utf8" : charset));
    }
    if (expression && *expression) {
        g_autofree char *digest = digest_hex(expression, 16);
        json_object_set_new(notes, "expression", json_string(digest));
    }
}
