/* Logical replication. A log is a slot and a publication of one name. See LogDriver for each function. */
#pragma once

#include "connectors/postgres/source.h"
#include "core/error.h"
#include "core/pg/quote.h"

extern const LogDriver postgres_log_driver;

/* slot.c */
gboolean slot_check_source(Pg *pg, const char *name, GError **error);
/* As a synchronous standby Weir would hold up every commit, and those that it waits to see for ever. */
gboolean slot_check_standbys(Pg *pg, GError **error);
/* `server` identifies the cluster and its timeline. */
gboolean slot_make_usable(Source *source, const char *server, LogState *log_state, const char **loss,
                          GError **error);
gboolean slot_measure(Source *source, const char *name, gint64 *retained, GError **error);
gboolean slot_drop(Source *source, const char *name, GError **error);

/* publication.c */
json_t *publication_survey(Source *source, const char *name, const GPtrArray *tables, gboolean mends,
                           GError **error);
gboolean publication_protect(Source *source, const char *name, GError **error);
gboolean publication_find_gap(Source *source, const LogTable *table, const json_t *former, Gap *gap,
                              GError **error);

/* waits.c: what keeps reads and the log in step. */
gboolean log_await_visible(Source *source, const LogChanges *changes, GError **error);
gboolean log_catch_up(Source *source, const char *name, gint64 *position, GError **error);
/* Begins the transaction of a read that a log follows on from. */
gboolean log_begin_read(Source *source, const ReadRequest *request, GError **error);

/* complete.c */
gboolean log_complete(Source *source, const LogTable *table, Batch *batch, gboolean all, BatchSink sink,
                      GError **error);
