/* The one table of job kinds, and the crews that take them. */
#pragma once

#include "streams/store/job_kinds.h"

typedef enum { CREW_READS, CREW_EVENTS, CREW_CHORES, CREW_LOGS, CREW_WARDENS, CREW_COUNT } CrewIndex;

extern const CrewKind CREW_KINDS[CREW_COUNT];
/* Ends with a nameless row, which stands for any kind that only a newer Weir knows. */
extern const JobKind JOB_KINDS[];
