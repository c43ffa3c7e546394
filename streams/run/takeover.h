/* `weir sync takeover`: a person's word that a stream may write tables that are not yet its own.
 *
 * It holds for the entities that the stream has and the source that it reads at that moment, and each
 * entity's next claim uses it up. It confirms no mass removal. */
#pragma once

#include "streams/store/store.h"

/* Also queues a poll of each entity, unless the stream is paused, and returns the runs' ids. */
json_t *takeover_stream(Store *store, const char *stream_id, GError **error);
/* The same for every stream. One whose source cannot be reached is added to `failures`, as {"slug", "error"}.
 */
json_t *takeover_all(Store *store, json_t *failures, GError **error);
