/* The BigQuery adapter's writer, shared by the files of this folder.
 *
 * Rows travel as lines of JSON, and a transaction applies them together with the table's record. The record
 * has a revision, which each transaction checks and raises: whatever a step learned about the table still
 * holds when it commits, or the step is tried again. In statements, waiting rows are `s` and stored ones `t`.
 */
#pragma once

#include "adapters/bigquery/client.h"
#include "adapters/ledger.h"

enum { LONGEST_NAME = 240 }; /* leaves room for a backup's prefix within BigQuery's 300 */

#define REJECTS_TABLE "_weir_rejects"

/* A statement that fails its script unless the condition holds. ASSERT is not among the statements that
 * BigQuery lists for a transaction. */
#define REQUIRE(condition, message) "SELECT IF(" condition ", TRUE, ERROR('" message "'))"

/* One column of the batches being written. */
typedef struct {
    const char *field;
    const char *name; /* quoted */
    const char *type; /* as the table has it now */
    int number;       /* its key in a line, which never changes */
} Slot;

/* Batches of a read that are being loaded, and wait to be committed together. */
typedef struct {
    json_t *loads; /* {"table", "job", "lines"} for each */
    json_t *checkpoint;
    gint64 lines, rows;
    gint64 earliest; /* of their versions */
    gint64 since;    /* by the monotonic clock */
    guint most;      /* doubles with each commit, so that every attempt gets further */
} Held;

typedef struct {
    Writer base;
    BigQuery *bq;
    Target target;
    const Mode *mode;
    const Load *load;
    char *table, *ledger, *stage, *versions; /* qualified and quoted */
    json_t *checkpoint;
    Schema *fields, *schema;
    gint64 fields_shape;
    gboolean repair_failed;
    gboolean has_rows; /* this read has put rows into the table, and nothing of Weir's can remove them */
    Held held;

    /* As of the current step. */
    gint64 revision;
    json_t *record;
    json_t *resource; /* the table as the API describes it, or JSON null */
    json_t *live;     /* {column: type} */
    GPtrArray *slots, *key;
    GPtrArray *texts; /* owns what bq_keep() is given */
    GString *script;  /* the statements of the next commit */
    json_t *values;   /* their parameters */
    json_t *changes;  /* to the record, in the same commit */
} BqWriter;

static inline gboolean bq_marks_deletes(const BqWriter *writer)
{
    return json_object_get(writer->live, COLUMN_DELETED_AT) != NULL;
}

/* clauses.c: pieces of SQL. Every text lasts until the step ends. */
const char *bq_keep(const BqWriter *writer, char *text);
#define TEXT(writer, ...) bq_keep(writer, g_strdup_printf(__VA_ARGS__))
/* `pattern` for each slot, with its name in place of #. */
const char *bq_each(const BqWriter *writer, const GPtrArray *slots, const char *pattern, const char *between);
const Slot *bq_slot(const BqWriter *writer, const char *field);
const char *bq_as_text(const BqWriter *writer, const char *value, const char *type);
/* One text for the slots' values in the row called `row`: a JSON array of strings. */
const char *bq_fingerprint(const BqWriter *writer, const GPtrArray *slots, const char *row);
/* A condition on `t` that every row meets, and that passes for the partition filter if the table demands one.
 */
const char *bq_everywhere(const BqWriter *writer);
/* The table's rows as a relation, with that filter. */
const char *bq_stored(const BqWriter *writer);
/* Whether the type's values can be neither compared nor cast from text. */
gboolean bq_is_opaque(const char *type);
/* A condition that two values of the type are the same. */
const char *bq_same(const BqWriter *writer, const char *a, const char *b, const char *type);
const char *bq_same_key(const BqWriter *writer);
const char *bq_same_values(const BqWriter *writer);
/* A query for the rows for which a window function over their key gives 1. `order` may be NULL. There a
 * column would hide a relation of the same name, so the rows have a name that no column can. */
const char *bq_qualify(const BqWriter *writer, const char *rows, const char *function, const char *order);
#define RANKED "_weir_ranked"
/* A query for the newest row of each key of an append table, by version alone unless `by_cursor`. */
const char *bq_newest_rows(const BqWriter *writer, gboolean by_cursor);
/* A query that gives a relation of lines their columns and types. */
const char *bq_typed_rows(const BqWriter *writer, const char *lines);

/* commit.c: the record, and transactions. */
typedef gboolean (*Step)(BqWriter *writer, gpointer context, GError **error);
/* A table of Weir's own that belongs to `table`. */
char *bq_companion(const char *table, const char *role);
/* The record, empty when there is none. *revision is then -1. */
json_t *bq_read_record(BigQuery *bq, const char *table, gint64 *revision, GError **error);
const char *bq_identity(const BqWriter *writer);
gboolean bq_check_held(const BqWriter *writer, GError **error);
/* Runs `step` on a fresh view of the table, again for as long as it fails with ERROR_CONFLICT. */
gboolean bq_attempt(BqWriter *writer, Step step, gpointer context, GError **error);
void bq_add(const BqWriter *writer, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Counts the rows that the last statement changed as written. */
void bq_count_written(const BqWriter *writer);
/* The first row of a query that may use the step's parameters. */
json_t *bq_ask(const BqWriter *writer, const char *sql, GError **error);
/* Runs the script and stores the changes, all or nothing. `written` may be NULL. */
gboolean bq_commit(BqWriter *writer, gint64 *written, GError **error);
/* Runs the script's DDL, which no transaction can hold, while every other writer waits. */
gboolean bq_alter(BqWriter *writer, GError **error);

/* types.c */
const char *bq_type_for(Type type);
/* The type that holds both the column's values and those of type `held`, which may be NULL. */
Type bq_widen(const char *held, const Column *column);
json_t *bq_live_types(const json_t *resource);
/* {column: type}, for the columns that Weir has written. */
json_t *bq_expected_types(const json_t *record);

/* table.c, drift.c and layout.c: the table's shape. */
void bq_set_schema(BqWriter *writer, Schema *schema);
gboolean bq_fit(BqWriter *writer, GError **error);
gboolean bq_fit_view(BqWriter *writer, GError **error);
gboolean bq_repair_drift(BqWriter *writer, GError **error);
/* A column in another type; NULL where a value does not cast. */
const char *bq_safe_cast(const BqWriter *writer, const char *value, const char *from, const char *to);
/* PARTITION BY and CLUSTER BY, for a table with these {column: type}. */
const char *bq_layout_clauses(const BqWriter *writer, const json_t *types);
/* Whether the table is partitioned or clustered by the column, which then cannot be renamed. */
gboolean bq_layout_pins(const BqWriter *writer, const char *column);
gboolean bq_fit_layout(BqWriter *writer, GError **error);
gboolean bq_fit_filter(BqWriter *writer, GError **error);
/* Puts a table in place whose rebuild was cut short. */
gboolean bq_recover_layout(BqWriter *writer, GError **error);

/* lines.c */
typedef struct LineWriter LineWriter;
LineWriter *bq_lines_new(const BqWriter *writer, const Batch *batch);
void bq_lines_free(LineWriter *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LineWriter, bq_lines_free)
/* Appends the row's line without its end. Returns why not, for g_free(), or NULL. */
char *bq_line(const LineWriter *lines, guint row, gboolean key_only, GString *out);
void bq_end_line(GString *out, gint64 number, int round);

/* staging.c: how lines get to BigQuery. `loads` is an array as in Held. */
/* Whether they are few enough to go with the query. */
gboolean bq_fits_inline(const GString *lines);
/* Starts a load, or makes the lines the step's parameter. */
gboolean bq_send_lines(BqWriter *writer, json_t *loads, GString *lines, guint count, GError **error);
/* Waits for the loads, and gives a relation of their lines and the parameter's. */
const char *bq_sent_lines(BqWriter *writer, const json_t *loads, GError **error);
/* Once their lines are committed. Empties `loads`. */
void bq_drop_loads(const BqWriter *writer, json_t *loads);

/* prune.c: a condition on `t` that every stored row with a key of `rows` meets. */
const char *bq_prune(const BqWriter *writer, const char *rows);

/* apply.c and versions.c add statements. `rows` is a relation; `within` a condition on `t`. */
void bq_apply(const BqWriter *writer, const char *rows, const char *within, gboolean settles_doubts);
/* A relation with the newest of the rows of each key. */
const char *bq_without_repeats(const BqWriter *writer, const char *rows);
/* Makes _weir_judged: the rows with absent cells filled in, beside what is stored for their keys. */
void bq_judge(const BqWriter *writer, const char *rows, const char *within, gboolean settles_doubts);

/* write.c and publish.c */
gboolean bq_write(BqWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error);
gboolean bq_flush(Writer *base, Tally *tally, GError **error);
gboolean bq_publish(BqWriter *writer, gint64 *deleted, GError **error);

/* Adds a check that the stage is whole, and gives its rows as a relation. */
const char *bq_staged_rows(const BqWriter *writer);
void bq_clear_stage(const BqWriter *writer);
/* A condition: no event has told of the row with this bq_fingerprint() of a key since the read began. */
const char *bq_undisturbed(const BqWriter *writer, const char *key_text);

/* compare.c */
json_t *bq_compare(Writer *base, const json_t *checkpoint, guint most, GError **error);

/* inspect.c */
gint64 bq_row_count(const json_t *resource);
json_t *bq_counts(Destination *destination, const char *schema, const json_t *tables, GError **error);
json_t *bq_rejects(Destination *destination, const char *schema, const json_t *tables, gint64 offset,
                   gint64 limit, GError **error);
json_t *bq_columns(Destination *destination, const char *schema, const json_t *tables, GError **error);
