/* The messages of a logical replication stream, in version 1 of pgoutput's protocol, as batches. No I/O. */
#pragma once

#include "connectors/log.h"
#include "connectors/postgres/charset.h"

typedef struct Pgoutput Pgoutput;

/* `tables` hold LogTable, and outlive it. Each is known by the "id" of its structure. The messages are in
 * `charset`, and the cells stay in it. */
Pgoutput *pgoutput_new(const GPtrArray *tables, const LogState *log_state, const Charset *charset);
void pgoutput_free(Pgoutput *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pgoutput, pgoutput_free)

/* One CopyData message. */
gboolean pgoutput_decode(Pgoutput *decoder, const char *message, gsize length, GError **error);
gboolean pgoutput_is_full(const Pgoutput *decoder);
/* All that was decoded since the last call. */
LogChanges *pgoutput_take(Pgoutput *decoder);
