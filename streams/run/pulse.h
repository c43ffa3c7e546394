/* What the job in a worker's hand is waiting for. It is kept in memory, so saying it costs next to nothing.
 * The watcher, in streams/health/, stores the waits that last. Any thread may call these. */
#pragma once

#include "streams/store/waits.h"

typedef enum { SIDE_SOURCE, SIDE_DESTINATION, SIDE_COUNT } Side;

typedef struct Pulse Pulse;

Pulse *pulse_new(void);
void pulse_free(Pulse *pulse);

/* A new job begins. */
void pulse_reset(Pulse *pulse);
/* REASON_NONE ends that side's wait. One that replaces another goes on from its start. */
void pulse_set_wait(Pulse *pulse, Side side, ReasonKind kind, const char *message);
/* The wait that has lasted longest. */
Wait pulse_read(Pulse *pulse);
