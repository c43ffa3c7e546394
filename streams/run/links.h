/* One thread's open source and destination, kept from job to job, and the Host that their drivers call. */
#pragma once

#include "streams/run/options.h"
#include "streams/run/pulse.h"
#include "streams/store/drivers.h"
#include "streams/store/job_kinds.h"
#include "streams/store/owners.h"

typedef enum {
    STOP_NONE,
    STOP_READING, /* read no more, but commit what is in hand */
    STOP_NOW,
} StopRequest;

/* What the job in hand has done so far. Any thread may read and add to it, atomically. */
typedef struct {
    gint side;      /* the Side that its worker is busy with */
    guint rows;     /* written. It wraps around */
    guint requests; /* sent to a provider */
} Effort;

struct Links {
    Store *store;
    gint stop;           /* a StopRequest; any thread may raise it */
    gint reading_is_off; /* the writer has stopped, so the reader should */
    gint64 deadline;     /* by the monotonic clock; 0 for none */
    gint64 run_id;
    const Job *job;      /* that a worker has in hand; else NULL */
    gboolean is_charged; /* what it spends counts against its stream's budget; see pace.h */
    gint64 hurried;      /* when it last hurried the stream's events, by the monotonic clock */
    RunOptions options;  /* zero unless these are a worker's */
    char *slug;          /* for the log */
    Pulse *pulse;
    Effort effort;

    Host source_host, destination_host;
    gboolean
        pinned; /* writers are kept open, so a changed connection ends the job instead of being reopened */
    Source *source;
    gboolean source_is_program; /* the one that was opened last */
    Destination *destination;
    json_t *source_config; /* as the source was opened with it */
    char *source_id, *source_key, *destination_key;
    Reach source_reach, destination_reach;
};

Links *links_new(Store *store);
/* For a request that someone is waiting on. */
Links *links_new_for(Store *store, guint seconds);
void links_free(Links *links);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Links, links_free)

/* Borrowed until the next such call. Errors name the connection, and its status is kept up to date. */
Source *links_source(Links *links, const char *connection_id, const char *database, GError **error);
Destination *links_destination(Links *links, const char *connection_id, const char *database, GError **error);
void links_close(Links *links);
/* Says which side the worker is busy with from now on, so that a slow job is put down to the right one. */
void links_turn_to(Links *links, Side side);
/* Whether the job in hand has called a provider that may count that against a quota. */
gboolean links_were_metered(const Links *links);
/* Says which flow the work in hand is for. */
void links_name(Links *links, const char *slug);
