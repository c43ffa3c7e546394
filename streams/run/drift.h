/* Columns whose values have come to read differently since the last complete read, though no row was written.
 */
#pragma once

#include "core/schema/checkpoint.h"
#include "streams/run/transfer.h"

/* Whether that column is selected, and its stored values may no longer be what the source gives. */
gboolean drift_affects(const Transfer *transfer, const DoneRead *done, const char *column);
/* Whether that may be so for any column, so that only a whole read will do. */
gboolean drift_needs_whole_read(const Transfer *transfer, const DoneRead *done);
/* Keeps such rows from landing beside their former selves: has transfer->load look for those, or fails. */
gboolean drift_protect_rows(Transfer *transfer, const Job *job, const DoneRead *done, GError **error);
