/* What a flow asks of a table, and of one read. adapters/rules/plan.h decides what a destination does for it.
 */
#pragma once

#include "core/schema/catalog.h"

/* What a destination table holds. */
typedef enum {
    TABLE_CURRENT,   /* append_dedup: one row for each key */
    TABLE_VERSIONS,  /* incremental append: each observed version once */
    TABLE_SNAPSHOTS, /* full append: every row of every run */
    TABLE_LAST_READ, /* overwrite: exactly the last complete read */
} TableKind;

typedef enum { CONFLICT_UPDATE, CONFLICT_IGNORE, CONFLICT_REPLACE } ConflictStrategy;

/* How one entity is synced: the flow's wishes, settled against what the source can do. */
typedef struct {
    TableKind kind;
    gboolean incremental;
    GStrv key;
    gboolean key_is_unique;
    char *cursor;
    gboolean soft_delete;
    gboolean sweep;     /* a whole read deletes the rows that it did not see */
    gboolean windowed;  /* a read deletes the rows of its latest days that it did not see */
    gboolean versioned; /* rows carry a RowVersion */
    gboolean follows;   /* and they come from a log: in order, once, and never older than a read's rows */
    gboolean can_fetch;
    ConflictStrategy conflict;
} Mode;

/* What one read is. */
typedef struct {
    gboolean whole;          /* it covers every row of the source */
    gboolean rebuild;        /* it replaces the table's contents, history included */
    gboolean sweeps;         /* if it is whole, whatever the mode says */
    gboolean seldom_repeats; /* a first read that may repeat a key, but seldom, and then the later row is the
                                newer */
    gboolean repairs;        /* it follows a verification */
    gboolean resumed;
    gboolean confirmed; /* it may remove most or all rows */
    gboolean compares;  /* it is whole, changes no row, and ends in a comparison */
    /* A column of the key whose values may read differently, or NULL. Unless the read is confirmed, it then
     * fails sooner than remove a row. */
    const char *changed_key;
    GStrv cleared; /* deselected columns whose stored values go */
    GStrv added;   /* columns that the last read did not have */
    /* When both are set, it has every row whose date in this column is on or after that day. */
    const char *window_column, *window_from;
} Load;

/* When a whole read began, by the source's clock, and how long a new record may take to show in one. All 0
 * if the source does not say. */
typedef struct {
    gint64 began, lag;
} Coverage;

TableKind table_kind(gboolean incremental, const char *write_mode);
gboolean table_keeps_history(TableKind kind);
/* Whether the table has one row for each key, and a constraint that says so. */
gboolean mode_is_keyed(const Mode *mode);
/* Whether the table has a column that marks deleted rows. */
gboolean mode_marks_deletes(const Mode *mode);
