/* Receives a log on a thread of its own, so that the source goes on decoding, and hears that its reader is
 * alive, while changes are written. It is never more than one batch ahead. */
#pragma once

#include "connectors/log.h"

typedef struct Receiver Receiver;

/* `log` has been started, and outlives it. */
Receiver *receiver_start(const LogDriver *driver, Log *log, gint64 position);
void receiver_free(Receiver *receiver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Receiver, receiver_free)

/* Comes back several times a second, with no rows if need be. */
LogChanges *receiver_next(Receiver *receiver, GError **error);
void receiver_acknowledge(Receiver *receiver, gint64 position);
