/* Runs a connector's read on a thread of its own, so that the next batch is read while this one is written.
 * It is never more than one batch ahead, which is what keeps memory flat.
 *
 * A database keeps locks and old rows for as long as a read lasts. So a read of one that can be resumed stops
 * short, after a batch that has a position, when the destination stalls or the snapshot has grown old. */
#pragma once

#include "streams/run/transfer.h"

typedef struct Reader Reader;

Reader *reader_start(Transfer *transfer, gboolean can_resume);
/* Stops the read if it is still going. */
void reader_free(Reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

/* Waits up to `patience` microseconds until reader_next() would not have to. */
gboolean reader_is_ready(Reader *reader, gint64 patience);
/* Sets *batch to NULL once the read is complete, or has stopped short. */
gboolean reader_next(Reader *reader, Batch **batch, GError **error);
gboolean reader_stopped_short(const Reader *reader);
/* Of a complete read; may be NULL. */
const json_t *reader_watermark(const Reader *reader);
