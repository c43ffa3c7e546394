/* The part of a connector that follows a database's log of changes.
 *
 * A position counts bytes of the log. A row's version is the log's `version_base` plus the position of its
 * commit, and its RowVersion.ordinal is its number among that transaction's rows of the same table. */
#pragma once

#include "core/schema/batch.h"
#include "core/schema/catalog.h"

typedef struct Source Source;
typedef struct Log Log;

/* Between receive() and complete(): a value that the log lacks, and that the stored row does not hold. */
enum { CELL_UNSENT = -3 };

/* What is remembered of a log. */
typedef struct {
    char *name;
    char *server;        /* changes when the database is replaced or restored. NULL before the first open() */
    gint64 version_base; /* makes versions rise from one log to its replacement */
    gint64 position;     /* every transaction before it is in the destination */
} LogState;

typedef struct {
    const Entity *entity;
    Schema *columns; /* the selected ones */
    const ColumnSelection *selection;
    GStrv key;
    gboolean keeps_deleted;  /* a delete leaves the other cells absent rather than NULL */
    const json_t *structure; /* from survey(); NULL while the table is not followed */
} LogTable;

/* What a part of the log says of one table. */
typedef struct {
    Batch *batch;     /* or NULL */
    const char *lack; /* or NULL: why some row is left out */
    /* NULL, or a member for each partition that it is the first to name, as in a structure's "files". */
    json_t *partitions;
} TableChanges;

typedef struct {
    TableChanges *tables; /* in the order given to start() */
    guint count;
    gint64 position;      /* no transaction before it is still to come */
    gboolean altered;     /* a table's structure may have changed */
    GArray *transactions; /* the driver's own */
} LogChanges;

LogChanges *log_changes_new(guint count, gint64 position);
void log_changes_free(LogChanges *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogChanges, log_changes_free)

/* What happened to a table that its log does not tell. */
typedef enum {
    GAP_NONE,
    GAP_VALUES,  /* old rows gained values */
    GAP_ROWS,    /* rows came or went, as by a truncation */
    GAP_UNKNOWN, /* anything; it may not even be the same table */
} Gap;

/* A Log is used by one thread at a time, which need not be its Source's. `tables` hold LogTable. */
typedef struct {
    /* Checks the source, and fails with the statements that would mend it. Makes the log if `log_state` does
     * not describe a usable one, and then renews `log_state`; *loss says what became of the one before, if
     * any. */
    Log *(*open)(Source *source, LogState *log_state, const char **loss, GError **error);
    void (*close)(Log *log);
    /* {entity: its structure, or a sentence on why it cannot be followed}. With `mends`, first makes the log
     * carry those that can be followed, and no other table. When a structure's "layout" changes, the log must
     * be started again. */
    json_t *(*survey)(Source *source, const char *name, const GPtrArray *tables, gboolean mends,
                      GError **error);
    gboolean (*find_gap)(Source *source, const LogTable *table, const json_t *former_structure, Gap *gap,
                         GError **error);

    /* `tables` outlive the log, but for their structures. */
    gboolean (*start)(Log *log, const LogState *log_state, const GPtrArray *tables, GError **error);
    /* What arrives within `duration` microseconds, or one batch's worth. It may end inside a transaction.
     * Fails with ERROR_LOST_PLACE at a change that the source will never be able to send. */
    LogChanges *(*receive)(Log *log, gint64 duration, GError **error);
    /* Lets the source discard its log before `position`. Must be called every few seconds. */
    gboolean (*acknowledge)(Log *log, gint64 position, GError **error);

    /* Waits until a read would see these changes. */
    gboolean (*await_visible)(Source *source, const LogChanges *changes, GError **error);
    /* Takes the batch and sends its rows on, in order, with the values that are unsent read from the source.
     * With `all`, absent ones are read too. A row that is gone keeps them absent, and a delete of a key that
     * another row still has becomes that row. */
    gboolean (*complete)(Source *source, const LogTable *table, Batch *batch, gboolean all, BatchSink sink,
                         GError **error);

    /* Waits until all that is committed by now has been acknowledged, and gives that position. */
    gboolean (*catch_up)(Source *source, const char *name, gint64 *position, GError **error);
    /* While nothing follows the log: takes out the tables whose writers it would now make fail. */
    gboolean (*protect)(Source *source, const char *name, GError **error);
    /* The bytes that the source keeps for the log's sake. */
    gboolean (*measure)(Source *source, const char *name, gint64 *retained, GError **error);
    /* Finding nothing to drop is a success. */
    gboolean (*drop)(Source *source, const char *name, GError **error);
} LogDriver;
