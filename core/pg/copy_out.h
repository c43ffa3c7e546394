/* Rows from PostgreSQL as batches. */
#pragma once

#include "core/pg/client.h"
#include "core/schema/batch.h"

typedef struct {
    const char *select; /* trusted SQL whose result has the columns of `schema` */
    Schema *schema;
    Encoding encoding;
    guint batch_rows; /* for batch_is_full() */
    const Host *host;
    BatchSink sink;
    gboolean is_large;  /* it is likely to fill a batch */
    gboolean as_stored; /* for ENCODING_TEXT: text stays in the database's character set */
} CopyOut;

/* Streams the result through COPY. Sends no empty batch. After a failure the connection is of no more use. */
gboolean pg_copy_out(Pg *pg, const CopyOut *copy, GError **error);

/* Adds one row of COPY data in the batch's encoding. After a failure the batch is of no more use. */
gboolean pg_decode_row(Batch *batch, const char *row, gsize length, GError **error);

/* Where a row starts in a batch that `is_copy_data`; for the row after the last, where that ends. */
static inline gsize pg_row_offset(const Batch *batch, guint row)
{
    return row < batch->rows ? batch_row(batch, row)->offset - sizeof(gint32) - sizeof(guint16)
                             : batch->bytes->len;
}

/* Stores a value that the server wrote as text, in the form that ENCODING_TEXT has for its type. */
Cell pg_store_text(Batch *batch, Type type, const char *value, gsize length);
/* Refuses a row of more than BATCH_MAX_ROW_BYTES. */
gboolean pg_check_row_size(gsize bytes, GError **error);
