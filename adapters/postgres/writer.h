/* The PostgreSQL adapter's writer, shared by the files of this folder.
 *
 * Rows reach the table in one of three ways: straight through COPY while it is first filled; through a
 * temporary table that is applied batch by batch; or through a stage that is applied when the read is whole.
 */
#pragma once

#include "adapters/ledger.h"
#include "core/error.h"
#include "core/pg/copy_in.h"
#include "core/pg/quote.h"

enum { LONGEST_NAME = 63 };

/* For a commit whose loss would only mean reading again. A later one that waits for the disk takes it along.
 */
#define NO_WAIT "SET LOCAL synchronous_commit = off;"

/* What the temporary table and the stage hold beside the columns of versioned rows, in RowSet's order. */
#define VERSION_COLUMNS "_weir_earliest, _weir_latest, _weir_deleted, _weir_doubted, _weir_absent"
#define VERSION_COLUMN_TYPES                                                                                 \
    "_weir_earliest bigint, _weir_latest bigint, _weir_deleted boolean, _weir_doubted boolean,"              \
    " _weir_absent text, _weir_stale boolean DEFAULT false"

typedef struct {
    Destination base;
    Pg *pg;
    const Host *host;
    char *url, *database;
    GPtrArray *writers; /* with NULL in the places that are free */
} PgDestination;

/* One column of the batches being written. The texts are SQL. */
typedef struct {
    char *name;
    char *wire_type;   /* of the cells */
    char *stored_type; /* of the table's column, which holds every value of the wire type */
} Slot;

typedef struct {
    Writer base;
    PgDestination *destination;
    Pg *pg;
    const Host *host;
    Target target;
    const Mode *mode;
    const Load *load;
    char *table, *ledger, *rejects, *stage, *seen, *versions, *incoming; /* qualified and quoted */

    json_t *record;      /* its row of the ledger */
    const json_t *names; /* the record's: field to column */
    Schema *fields;
    /* As they were on attaching. */
    json_t *checkpoint;
    gboolean kept_history;

    gint64 staged_rows; /* with those of which only the key is kept, in `seen` */
    gboolean has_seen;
    gboolean keyed; /* its key had an index when the load began */
    gboolean indexed_early;

    Schema *schema; /* what `slots` describe; NULL when they must be worked out again */
    GPtrArray *slots;
    gboolean has_deleted_at;
    gboolean read_is_open; /* in either lane, as of this transaction */
    GQueue loading, idle_lanes;
    guint suited_batches; /* that could have taken a lane */
    gboolean has_incoming;
    gint64 incoming_rows; /* since it was last truncated */
    gboolean filling;     /* rows are known to be new, so they go straight in */
    gboolean optimistic;  /* rows are probably new: straight in, unless the key objects */
} PgWriter;

/* Runs statements built as by sql_format(). `count` may be NULL; else the last one's row count is added. */
gboolean writer_run(const PgWriter *writer, gint64 *count, GError **error, const char *format, ...);
PGresult *writer_query(const PgWriter *writer, GError **error, const char *format, ...);

Pg *destination_connect(const PgDestination *destination, GError **error);
/* One batch in a transaction of its own, on the writer's own connection. */
gboolean write_and_commit(PgWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally,
                          GError **error);

/* ledger.c: the table's row in _weir_tables, whose lock every transaction takes first. */
gboolean ledger_attach(PgWriter *writer, GError **error);
/* The statements that start a transaction which a successor can end, then `settings`. */
char *ledger_opening(const PgWriter *writer, const char *settings);
/* `settings` are statements to run first. */
gboolean ledger_begin(PgWriter *writer, const char *settings, GError **error);
/* `checkpoint` may be NULL, to leave it. */
gboolean ledger_commit(PgWriter *writer, const json_t *checkpoint, GError **error);
/* Takes `changes`. */
gboolean ledger_store(PgWriter *writer, json_t *changes, GError **error);
gboolean ledger_forget(PgWriter *writer, GError **error);

/* unchanged.c: given all of the batch's row numbers, leaves those that may differ from the stored rows. */
gboolean unchanged_leave_out(PgWriter *writer, const Batch *batch, GArray *rows, GError **error);

gboolean unchanged_pays(const PgWriter *writer, const Batch *batch);

/* lanes.c: Adapter.write() and Adapter.flush(). */
gboolean lanes_write(PgWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error);
gboolean lanes_flush(PgWriter *writer, Tally *tally, GError **error);
void lanes_close(PgWriter *writer);

/* table.c: the table's columns. */
gboolean table_fit(PgWriter *writer, Schema *schema, GError **error);
gboolean table_make_stage(PgWriter *writer, GError **error);
gboolean table_drop_stage(PgWriter *writer, GError **error);
gboolean table_make_incoming(PgWriter *writer, GError **error);

/* keys.c: its indexes. */
gboolean keys_present(const PgWriter *writer, gboolean *present, GError **error);
gboolean keys_drop_outdated(const PgWriter *writer, GError **error);
gboolean keys_build(const PgWriter *writer, GError **error);
gboolean keys_index_layout(const PgWriter *writer, GError **error);
/* Whether a publication of the destination's wants the table's updates or deletes, and it has no replica
 * identity to name their rows by. */
gboolean keys_lack_identity(const PgWriter *writer, gboolean *lacks, GError **error);
/* Whether a value that is to be indexed may be too long for an index. */
gboolean keys_may_overflow(const PgWriter *writer, const Batch *batch);
/* Indexes the table or stage now, so that such a value is refused with its row, and not at the load's end. */
gboolean keys_index_early(PgWriter *writer, GError **error);

/* latest.c: the <table>_latest view. */
gboolean latest_refresh(const PgWriter *writer, GError **error);
/* Adds to `grants` the statements that give its rights back. */
gboolean latest_drop(const PgWriter *writer, GString *grants, GError **error);

/* Rows waiting to be applied, called `s` in statements; the table is `t`. */
typedef struct {
    const char *relation;
    gboolean wire_types; /* they need casting to the table's types */
    gboolean partial;    /* some cells are absent */
    gboolean settle_doubts;
    gboolean sifted;     /* unchanged ones have been left out */
    const char *stretch; /* a condition on `t` that holds for all their keys and few others, or NULL */
} Waiting;

/* clauses.c: pieces of SQL. */
const Slot *writer_slot(const PgWriter *writer, const char *field);
/* Whether any cell needs a cast to its column's type. */
gboolean writer_casts(const PgWriter *writer);
/* "a, b", each after `prefix`. */
char *clause_columns(const PgWriter *writer, const char *prefix);
char *clause_key(const PgWriter *writer, const char *prefix);
/* The values of `s` in the table's types. With `stored`, absent cells take `t`'s. */
char *clause_values(const PgWriter *writer, const Waiting *waiting, gboolean stored);
void clause_append_value(GString *sql, const Slot *slot, const Waiting *waiting);
char *clause_key_values(const PgWriter *writer, const Waiting *waiting);
char *clause_same_key(const PgWriter *writer, const Waiting *waiting);
char *clause_same_values(const PgWriter *writer, const Waiting *waiting);
/* Joins `t` to `s`: the key's row, or its newest one; all NULL when there is none. */
char *clause_join_stored(const PgWriter *writer, const Waiting *waiting);
/* An ORDER BY list that puts the newest of a key's stored versions first. */
char *clause_newest_first(const PgWriter *writer);
/* The text by which the versions and rejects tables know a key. */
char *clause_key_text(const PgWriter *writer, const char *prefix);
/* That `t` is not marked as deleted. */
const char *clause_live(const PgWriter *writer);
/* That the read did not find the row of `t` unchanged. */
char *clause_not_seen(const PgWriter *writer);
/* That since the read began, the row of that key was neither rejected nor written by an event. */
char *clause_undisturbed(const PgWriter *writer, const char *key_text);

/* apply.c: waiting rows into the table. */
gboolean apply_insert(const PgWriter *writer, const Waiting *waiting, const char *into, gint64 *count,
                      GError **error);
gboolean apply_drop_repeats(const PgWriter *writer, const Waiting *waiting, GError **error);
gboolean apply_rows(const PgWriter *writer, const Waiting *waiting, gint64 *count, GError **error);

/* versions.c: which of two versions of a row is the newer. */
gboolean versions_make(const PgWriter *writer, GError **error);
gboolean versions_drop(const PgWriter *writer, GError **error);
/* As a read begins: discards those that a log left for the read before. */
gboolean versions_forget(const PgWriter *writer, GError **error);
/* Marks the waiting rows that must not become current as _weir_stale, and records the others' versions. */
gboolean versions_judge(const PgWriter *writer, const Waiting *waiting, GError **error);
/* Sets *allowed when the batch can go straight in with no version kept for each row, and records its span. */
gboolean versions_skip(const PgWriter *writer, const Batch *batch, gboolean *allowed, GError **error);
json_t *versions_doubts(const PgWriter *writer, GError **error);
gboolean versions_drop_doubt(const PgWriter *writer, const char *key_text, GError **error);

/* write.c, rejects.c, publish.c and compare.c. */
gboolean write_batch(PgWriter *writer, Batch *batch, Tally *tally, GError **error);
gboolean reject_row(const PgWriter *writer, const Batch *batch, guint row, const char *reason,
                    GError **error);
/* Readies a complete stage for joining, in the caller's transaction. */
gboolean stage_prepare(const PgWriter *writer, const Waiting *stage, GError **error);
/* A condition on `t`: the read would have brought it if the source had it. */
char *stage_lacks_row(const PgWriter *writer, const Waiting *stage);
gboolean publish_stage(PgWriter *writer, Tally *tally, GError **error);
json_t *compare_stage(PgWriter *writer, guint most, GError **error);

/* inspect.c */
json_t *inspect_counts(Destination *destination, const char *schema, const json_t *tables, GError **error);
json_t *inspect_columns(Destination *destination, const char *schema, const json_t *tables, GError **error);
json_t *inspect_rejects(Destination *destination, const char *schema, const json_t *tables, gint64 offset,
                        gint64 limit, GError **error);
