/* Whether the job in a worker's hand is moving, and what it waits for if not. This is kept in memory, so
 * saying it costs next to nothing. The watcher, in streams/health/, stores the waits that last. Any thread
 * may call these. */
#pragma once

#include "streams/store/waits.h"

typedef enum { SIDE_SOURCE, SIDE_DESTINATION, SIDE_COUNT } Side;

typedef struct Pulse Pulse;

Pulse *pulse_new(void);
void pulse_free(Pulse *pulse);

/* A new job begins. */
void pulse_reset(Pulse *pulse);
/* The work has moved on, and now depends on that side. */
void pulse_beat(Pulse *pulse, Side side);
/* A sign of life from one side, which ends a silence if the work depends on that side. */
void pulse_hear(Pulse *pulse, Side side);
/* The step that has just begun works through all that the job has done, as building a key does. So it may
 * take as long again, and more. */
void pulse_allow_for_all(Pulse *pulse);
/* While a side says that it waits as part of its work, its silence means nothing. */
void pulse_excuse(Pulse *pulse, Side side, gboolean excused);
/* REASON_NONE ends that side's wait, and is a sign of life. A wait that replaces another keeps its start. */
void pulse_set_wait(Pulse *pulse, Side side, ReasonKind kind, const char *message);

/* The oldest wait that a side has told of. Without one, a long silence is a wait of REASON_STALLED. */
Wait pulse_read(Pulse *pulse);
/* The seconds of the longest silence that has ended; 0 if none was long. */
guint pulse_longest_silence(Pulse *pulse);
