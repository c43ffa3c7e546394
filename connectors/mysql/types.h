/* From the server's description of a result column to Weir's. */
#pragma once

#include <mysql.h>

#include "core/schema/schema.h"

/* MySQL 9's VECTOR, which the library has no name for. */
enum { MARIA_TYPE_VECTOR = 242 };

void maria_put_column(Schema *schema, const MYSQL_FIELD *field);
/* The labels of an enum or a set, such as `enum('a','b')`, still escaped; NULL for any other type. */
GStrv maria_labels(const char *declared_type);
/* Gives the field's column its member of an entity's type notes. See type_notes_differ(). */
void maria_note_field(json_t *type_notes, const MYSQL_FIELD *field);
/* Adds to one column's notes what only its row in information_schema tells. */
void maria_note_declared(json_t *notes, const json_t *declared);
