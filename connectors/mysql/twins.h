/* Rows whose keys differ in the source, but read the same in UTF-8. In cp932, both 0x8790 and 0x81E0 are "≒".
 * In enum('a', ''), an invalid value reads as the label ''. A table can hold only one such row: that with the
 * usual spelling, or else the first. The others are its twins, and are rejected. */
#pragma once

#include "connectors/mysql/catalog.h"

/* Sets *condition to SQL that holds for the table's twins, or to NULL if it has none. Where the key's types
 * allow twins, this scans the key. */
gboolean maria_find_twins(Maria *db, const MariaTable *table, char **condition, GError **error);
