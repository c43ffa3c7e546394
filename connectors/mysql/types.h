/* From the server's description of a result column to Weir's. */
#pragma once

#include <mysql.h>

#include "core/schema/schema.h"

/* MySQL 9's VECTOR, which the library has no name for. */
enum { MARIA_TYPE_VECTOR = 242 };

void maria_put_column(Schema *schema, const MYSQL_FIELD *field);
/* The type notes of a column that is declared as, say, `decimal(6,2)`; NULL if it needs none. */
json_t *maria_type_notes(const char *declared_type);
