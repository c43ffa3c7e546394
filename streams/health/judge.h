/* Whether a stream is well. Whatever shows, counts or logs health has it from health_judge(). */
#pragma once

#include "streams/store/findings.h"

/* Where many streams are judged at once, each gets this many reasons of one kind at most. */
enum { LISTED_REASONS = 5 };

/* {"health", "reasons": [{"kind", "health", "entity", "since", "message"}]}, with the reasons that make it
 * failing first. It does no I/O, and has no clock but the dossier's. */
json_t *health_judge(const Dossier *dossier);
