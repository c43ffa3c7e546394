/* Where a read in key order has got to: the key of a batch's last row, and the watermark from its start. */
#pragma once

#include "connectors/connector.h"
#include "core/pg/client.h"

/* The columns to order by, borrowed from request->columns; NULL when the read cannot be resumed. */
GPtrArray *postgres_order_of(const ReadRequest *request);
/* `watermark` may be NULL. `file` is the relation's. */
json_t *postgres_position_after(const Batch *batch, const GPtrArray *order, json_t *watermark, gint64 file);
/* Whether the position, which may be NULL, was made for this order. */
gboolean postgres_position_fits(const json_t *position, const GPtrArray *order);
/* A condition on the relation aliased `t` for the rows after a position that fits. */
char *postgres_after_position(Pg *pg, const json_t *position, const GPtrArray *order, GError **error);
