/* Typed columns, as every driver sees them. */
#pragma once

#include "core/json.h"

/* What a value is, whichever database it came from. The comments give its form in ENCODING_TEXT. */
typedef enum {
    TYPE_BOOL, /* t, f, true, false, 1 or 0 */
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_FLOAT32,
    TYPE_FLOAT64,
    TYPE_DECIMAL,   /* exact digits, any number of them */
    TYPE_TEXT,      /* UTF-8 */
    TYPE_BYTES,     /* the bytes themselves */
    TYPE_DATE,      /* 2027-01-02 */
    TYPE_TIME,      /* 03:04:05.678 */
    TYPE_TIMESTAMP, /* ISO 8601 with no zone: a reading of some clock */
    TYPE_INSTANT,   /* ISO 8601 with a zone, or without one in UTC */
    TYPE_UUID,
    TYPE_JSON,
    TYPE_OTHER, /* arrays, intervals, addresses…: text to a destination that does not know `pg_type` */
} Type;

typedef struct {
    char *name;
    Type type;
    /* Of a decimal: its digits, and how many of them follow the point. Both are 0 when it has no fixed size.
     */
    int precision, scale;
    /* The exact built-in PostgreSQL type, as format_type() spells it; NULL if `type` says all. Only
     * PostgreSQL's own drivers look inside it. For a sized decimal, schema_put() fills it in. */
    char *pg_type;
    gboolean nullable;
    gboolean indexed; /* leads an index in the source */
} Column;

/* Shared between threads by reference, so never changed once a Batch uses it: make a copy and add to that. */
typedef struct {
    GPtrArray *columns;
    json_t *index;
} Schema;

Schema *schema_new(void);
Schema *schema_copy(const Schema *schema);
Schema *schema_ref(Schema *schema);
void schema_unref(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_unref)
/* Keeps a reference to `schema` in place of the one that *held has. Either may be NULL. */
void schema_replace(Schema **held, Schema *schema);

/* Adds a copy of `column`, or replaces the column of that name, and lends the result. */
Column *schema_put(Schema *schema, const Column *column);
/* -1 or NULL when there is no such column. */
int schema_index(const Schema *schema, const char *name);
const Column *schema_find(const Schema *schema, const char *name);

/* The indexes of columns that are all there, as guint. */
GArray *schema_indexes(const Schema *schema, GStrv names);

static inline guint schema_width(const Schema *schema)
{
    return schema->columns->len;
}

static inline const Column *schema_column(const Schema *schema, guint index)
{
    return schema->columns->pdata[index];
}

/* The same names and types, in the same order. */
gboolean schema_equal(const Schema *a, const Schema *b);

json_t *schema_to_json(const Schema *schema);
Schema *schema_from_json(const json_t *columns);

const char *type_name(Type type);
gboolean type_from_name(const char *name, Type *type);
gboolean type_is_integer(Type type);
/* A date, a timestamp or an instant. */
gboolean type_is_time(Type type);
/* The narrowest type that holds every value of both exactly. */
Type type_widen(Type a, Type b);

/* A flow's choice of columns. With both lists NULL, all are chosen. */
typedef struct {
    GStrv only;
    GStrv except;
} ColumnSelection;

gboolean selection_includes(const ColumnSelection *selection, const char *name);
Schema *schema_select(const Schema *schema, const ColumnSelection *selection);
