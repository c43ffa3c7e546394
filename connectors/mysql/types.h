/* From the server's description of a result column to Weir's. */
#pragma once

#include <mysql.h>

#include "core/schema/schema.h"

/* MySQL 9's VECTOR, which the library has no name for. */
enum { MARIA_TYPE_VECTOR = 242 };

void maria_put_column(Schema *schema, const MYSQL_FIELD *field);
