/* The tables that keep acknowledged events until they are applied.
 *
 * An event leaves the inbox only after its rows are in the destination, so a crash in between would apply it
 * twice. Numbers prevent that. Each event gets one when it is stored, and a table commits the number of its
 * last event with that event's rows. Events up to that number are then skipped. One number is enough only if
 * a stream's numbers rise in the order in which events can be taken:
 *
 * - They are given out under a lock that lasts until the commit. Otherwise 8 could be committed and
 *   applied before 7, which would then be skipped.
 * - They start from the clock. Otherwise state that is restored from a backup would give out 7 again.
 * - A set-aside event gets a new number when it is retried, since its table is past the old one.
 *
 * For example, the inbox holds 7, 8 and 9. A worker writes 7 and 8, and dies. The next takes all three, finds
 * 8 in the table's checkpoint, writes only 9, and then removes all three.
 *
 * An event that one table does not take holds up no other table:
 *
 * - Where the table takes nothing, being locked, denied or about to be rebuilt, its events are *parked*. They
 * keep their numbers, and a job of their own tries them. Until that job is done, every later event for the
 * table is parked too. Were 9 written while 7 is parked, 7 would be skipped.
 * - Where the table *refuses* a group of events, they may be the cause themselves, and later ones may fit. So
 * they are set aside, and are retried now and then in case the table was the cause. */
#pragma once

#include "connectors/webhooks.h"
#include "streams/store/jobs.h"

/* `events` are Events with distinct ids. Sets *open to FALSE, and stores none, if the stream takes no more.
 */
gboolean inbox_store(Store *store, const char *stream_id, const GPtrArray *events, gboolean *open,
                     GError **error);

/* Some of a stream's waiting events, oldest first. */
typedef struct {
    const char *parked_for; /* an entity, or "" */
    guint count;
    gboolean full; /* more were waiting than fit */
    Event *events;
    gint64 *numbers;
    const char **only_for; /* for each, the one entity that still lacks it; or NULL */
    char **failures;       /* whoever applies them sets the reason for each that is to be set aside */
    json_t *leftovers;
    PGresult *rows;
    guint page_first, page_end; /* only the events between these have their ids and bodies in memory */
} EventGroup;

/* Those that are parked for an entity; or with "", those that are not parked. */
gboolean inbox_take(Store *store, const char *stream_id, const char *parked_for, EventGroup *group,
                    GError **error);
/* Adds up to 199 more pages of events, where few large commits cost less than many small ones. */
gboolean inbox_take_rest(Store *store, const char *stream_id, EventGroup *group, GError **error);
/* Makes sure that the page in memory has that event. */
gboolean event_group_turn_to(Store *store, const char *stream_id, EventGroup *group, guint index,
                             GError **error);
void event_group_clear(EventGroup *group);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EventGroup, event_group_clear)
/* Keeps an event for one entity: as refused for that reason, or parked if `refusal` is NULL. */
void event_group_leave(EventGroup *group, guint index, const char *entity, const char *refusal);
/* Removes the group's applied events, and keeps the others. */
gboolean inbox_settle(Store *store, const Job *job, const EventGroup *group, GError **error);

/* Queues the job for an entity's parked events. Call it before parking any. */
gboolean inbox_begin_parking(Store *store, const char *stream_id, const char *entity, GError **error);
/* The entities that have such a job, as keys. */
json_t *inbox_parked_entities(Store *store, const char *stream_id, GError **error);
/* {entity: how many events are parked for it} */
json_t *inbox_count_parked(Store *store, const char *stream_id, GError **error);

/* {"id", "status": pending, failed or applied, "receivedAt", "error"}, failed ones first. `status` may be
 * NULL. */
json_t *inbox_list(Store *store, const char *stream_id, const char *status, gint64 offset, gint64 limit,
                   GError **error);
/* Queues again the set-aside event with this id, or all with NULL. */
gboolean inbox_retry(Store *store, const char *stream_id, const char *event_id, gint64 *count,
                     GError **error);
gboolean inbox_retry_refused(Store *store, const char *stream_id, GError **error);

/* Whether an event that was received by the instant `until` is yet to be applied. */
gboolean inbox_has_waiting(Store *store, const char *stream_id, gint64 until, gboolean *waiting,
                           GError **error);
