/* The controller's settings that tune its runs. They are read once, at start. */
#pragma once

#include <glib.h>

typedef struct {
    gint64 handover_rows;  /* after which a long read lets waiting ones go first */
    gint64 snapshot_limit; /* microseconds after which a read that can resume ends its snapshot */
    guint connections;     /* on each side, for one large table */

    /* See resync.h. Both times are in microseconds. */
    gboolean narrows_resyncs;
    gint64 resync_overlap;
    gint64 whole_read_every;

    gboolean scans_every_partition; /* see Target */
} RunOptions;
