/* Runs a read's statement, and turns its rows into batches. */
#pragma once

#include "connectors/connector.h"
#include "connectors/mysql/select_list.h"

typedef struct {
    const char *sql;
    GArray *parameters; /* from maria_parameters_new() */
    /* The result has the columns of `list`, and then those of key_order_append_columns() for `key_order`,
     * which may be NULL. With a key order, each batch gets a position. */
    const MariaSelectList *list;
    const GPtrArray *key_order;
} MariaSelect;

gboolean maria_send_rows(Maria *db, const MariaSelect *select, const ReadRequest *request, BatchSink sink,
                         GError **error);
