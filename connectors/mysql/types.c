#include "connectors/mysql/types.h"

#include <string.h>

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

/* By their places, so that a label added at the end is only one more note. */
static json_t *label_notes(const char *declared_type)
{
    const char *first = strchr(declared_type, '(') + strlen("('");
    g_autofree char *list = g_strndup(first, MAX(strlen(first), strlen("')")) - strlen("')"));
    g_auto(GStrv) labels = g_strsplit(list, "','", -1);
    json_t *notes = json_object();
    for (guint i = 0; labels[i]; i++) {
        g_autofree char *name = g_strdup_printf("label %u", i + 1);
        json_object_set_new(notes, name, json_from_text(labels[i]));
    }
    return notes;
}

/* ALTER TABLE rounds or pads the values of these types to their new size, and leaves the cursor alone. */
json_t *maria_type_notes(const char *declared_type)
{
    if (g_str_has_prefix(declared_type, "enum('") || g_str_has_prefix(declared_type, "set('"))
        return label_notes(declared_type);
    gboolean rounds =
        g_regex_match_simple("^(decimal|float|double|datetime|time|binary)", declared_type, 0, 0);
    return rounds ? json_pack("{ss}", "declared", declared_type) : NULL;
}
