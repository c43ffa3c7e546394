/* Conditions: what is so of a stream or an entity until its keeper clears it. Each becomes a reason, once it
 * has lasted for its kind's patience. core/reason.h says when to record one. */
#pragma once

#include "streams/store/store.h"

/* A key has one condition at a time. It goes when its stream or its entity does. */
typedef struct {
    const char *stream_id;
    const char *entity; /* NULL for the stream as a whole */
    const char *topic; /* a word of the keeper's own, such as "log", so that keepers leave each other alone */
} ConditionKey;

/* Setting it again changes its kind and message, and keeps its `since`. Does nothing if the stream or the
 * entity is gone. The message must hold no row values. */
gboolean condition_set(Store *store, ConditionKey key, ReasonKind kind, const char *message, GError **error);
gboolean condition_clear(Store *store, ConditionKey key, GError **error);
/* Sets it from `failure`, or clears it if that is NULL. Work that was cancelled changes nothing. */
gboolean condition_note(Store *store, ConditionKey key, const GError *failure, GError **error);
/* A person has been given it as the answer to their command, so it needs no patience. */
gboolean condition_mark_told(Store *store, ConditionKey key, GError **error);
