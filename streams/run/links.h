/* One thread's open source and destination, kept from job to job, and the Host that their drivers call. */
#pragma once

#include "streams/run/options.h"
#include "streams/run/pulse.h"
#include "streams/store/drivers.h"
#include "streams/store/store.h"

typedef enum {
    STOP_NONE,
    STOP_READING, /* read no more, but commit what is in hand */
    STOP_NOW,
} StopRequest;

typedef struct {
    Store *store;
    gint stop;           /* a StopRequest; any thread may raise it */
    gint reading_is_off; /* the writer has stopped, so the reader should */
    gint64 deadline;     /* by the monotonic clock; 0 for none */
    gint64 run_id;
    RunOptions options; /* zero unless these are a worker's */
    char *slug;         /* for the log */
    Pulse *pulse;

    Host source_host, destination_host;
    gboolean
        pinned; /* writers are kept open, so a changed connection ends the job instead of being reopened */
    Source *source;
    Destination *destination;
    json_t *source_config; /* as the source was opened with it */
    char *source_id, *source_key, *destination_key;
} Links;

Links *links_new(Store *store);
/* For a request that someone is waiting on. */
Links *links_new_for(Store *store, guint seconds);
void links_free(Links *links);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Links, links_free)

/* Borrowed until the next such call. Errors name the connection, and its status is kept up to date. */
Source *links_source(Links *links, const char *connection_id, const char *database, GError **error);
Destination *links_destination(Links *links, const char *connection_id, const char *database, GError **error);
void links_close(Links *links);
/* Says which flow the work in hand is for. */
void links_name(Links *links, const char *slug);
