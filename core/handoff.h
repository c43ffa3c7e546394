/* A thread that produces items, and hands them one at a time to the thread that started it.
 *
 * There is no queue. The producer offers an item and waits until it has been taken, and then makes the next
 * while the consumer works on that one. So at most two items exist, however slow the consumer is. */
#pragma once

#include <glib.h>

typedef struct Handoff Handoff;

/* Runs on the new thread. It should return soon once handoff_wait() has said HANDOFF_STOPPED. */
typedef gboolean (*Producer)(Handoff *handoff, gpointer context, GError **error);

/* For the consumer. `free_item` frees an item that is never taken. */
Handoff *handoff_start(const char *thread_name, Producer produce, gpointer context, GDestroyNotify free_item);
/* Waits for the next item. Once the producer has returned, sets *item to NULL and gives its result. */
gboolean handoff_take(Handoff *handoff, gpointer *item, GError **error);
/* Waits up to `patience` microseconds until handoff_take() would not have to. */
gboolean handoff_is_ready(Handoff *handoff, gint64 patience);
/* Ends a handoff_wait() that is under way, so that the producer looks at its context again. */
void handoff_wake(Handoff *handoff);
/* Tells the producer to stop, and waits until it has returned. */
void handoff_free(Handoff *handoff);

typedef enum { HANDOFF_TAKEN, HANDOFF_WAITING, HANDOFF_STOPPED } HandoffState;

/* For the producer. Takes the item. The one before it must have been taken. */
void handoff_offer(Handoff *handoff, gpointer item);
/* Waits up to `patience` microseconds for the offered item, if any, to be taken. */
HandoffState handoff_wait(Handoff *handoff, gint64 patience);
