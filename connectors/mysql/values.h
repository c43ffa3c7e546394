/* Values on their way to the server as parameters, and from it in the binary protocol, which alone carries
 * every bit of a FLOAT. */
#pragma once

#include <mysql.h>

#include "core/schema/schema.h"

/* Where the library puts one column of the current row. */
typedef struct {
    union {
        gint64 integer;
        double real;
        MYSQL_TIME time;
        char bytes[512]; /* a longer value is fetched straight into its batch */
    };
    const MYSQL_FIELD *field;
    enum enum_field_types holds;
    gulong length;
    my_bool is_null;
    gboolean is_vector;
} MariaBuffer;

MYSQL_BIND maria_buffer_bind(MariaBuffer *buffer, MYSQL_FIELD *field);
/* Appends the buffer's value, which is not NULL, in ENCODING_TEXT. */
void maria_buffer_append(const MariaBuffer *buffer, MYSQL_STMT *statement, guint column, GString *out);

/* A list of MYSQL_BIND that owns its values. */
GArray *maria_parameters_new(void);
/* Adds a value in ENCODING_TEXT, typed so that it compares exactly with a column of `type`. `text` may be
 * NULL, and `length` -1. */
void maria_parameters_add(GArray *parameters, Type type, const char *text, gssize length);
