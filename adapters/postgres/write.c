/* One batch into the table or its stage, with the rows that the server refuses picked out. */
#include "adapters/postgres/writer.h"
#include "adapters/rejects.h"
#include "core/schema/cursor.h"
#include "core/schema/rounds.h"
#include "core/strv.h"

enum { FEWEST_IN_STRETCH = 500, KEYS_FOR_EACH_ROW = 2, MOST_DEAD_ROWS = 2000 };

typedef struct {
    PgWriter *writer;
    Batch *batch;
    Tally *tally;
    Waiting incoming;
    gboolean direct;    /* rows need no comparing, only adding */
    gboolean collapsed; /* rows were left out for newer ones, which must then all land */
    gboolean start_over;
} Writing;

static gboolean copy_into(const Writing *writing, const char *relation, const guint *rows, guint count,
                          GError **error)
{
    const PgWriter *writer = writing->writer;
    gboolean with_versions = writer->mode->versioned && relation != writer->table;
    g_autofree char *columns = clause_columns(writer, "");
    g_autofree char *target =
        sql_format("%s (%s%s)", relation, columns, with_versions ? ", " VERSION_COLUMNS : "");
    return pg_copy_in(writer->pg, target, &(RowSet){writing->batch, rows, count, with_versions}, error);
}

/* When the rows have whole-number keys that lie close together, reading that stretch of the table once costs
 * less than looking each one up. NULL when they do not. */
static char *dense_stretch(const Writing *writing, const guint *rows, guint count)
{
    const PgWriter *writer = writing->writer;
    const Mode *mode = writer->mode;
    if (count < FEWEST_IN_STRETCH || !mode_is_keyed(mode) || (mode->versioned && !mode->follows) ||
        strv_length(mode->key) != 1)
        return NULL;
    int column = schema_index(writer->schema, mode->key[0]);
    const Slot *slot = writer->slots->pdata[column];
    if (!type_is_integer(schema_column(writer->schema, column)->type) ||
        !g_str_equal(slot->wire_type, slot->stored_type))
        return NULL;
    gint64 low = G_MAXINT64, high = G_MININT64;
    for (guint i = 0; i < count; i++) {
        gint64 key = cursor_value(writing->batch, rows[i], column);
        low = MIN(low, key);
        high = MAX(high, key);
    }
    gboolean dense = low != CURSOR_NONE && (guint64)high - (guint64)low < (guint64)count * KEYS_FOR_EACH_ROW;
    return dense ? sql_format("t.%s BETWEEN %d AND %d", slot->name, low, high) : NULL;
}

/* Truncating makes a new file and discards the plans, so a few rows are deleted instead. */
static gboolean empty_incoming(PgWriter *writer, GError **error)
{
    gint64 rows = writer->incoming_rows;
    writer->incoming_rows = rows > MOST_DEAD_ROWS ? 0 : rows;
    return rows == 0 ||
           writer_run(writer, NULL, error, rows > MOST_DEAD_ROWS ? "TRUNCATE %s" : "DELETE FROM %s",
                      writer->incoming);
}

static gboolean put_rows(const Writing *writing, const guint *rows, guint count, gint64 *changed,
                         GError **error)
{
    PgWriter *writer = writing->writer;
    const char *into = writer->load->staged ? writer->stage : writer->table;
    if (writing->direct && !writer_casts(writer)) {
        *changed = count;
        return copy_into(writing, into, rows, count, error);
    }
    writer->incoming_rows += count;
    if (!copy_into(writing, writer->incoming, rows, count, error))
        return FALSE;
    if (writing->direct)
        return apply_insert(writer, &writing->incoming, into, changed, error);
    gboolean repeats = !writer->mode->key_is_unique && !writer->mode->versioned;
    g_autofree char *stretch = dense_stretch(writing, rows, count);
    Waiting incoming = writing->incoming;
    incoming.stretch = stretch;
    return (!repeats || apply_drop_repeats(writer, &incoming, error)) &&
           apply_rows(writer, &incoming, changed, error);
}

/* Sets *refusal, and changes nothing, when one of the rows is at fault. */
static gboolean try_rows(const Writing *writing, const guint *rows, guint count, GError **refusal,
                         GError **error)
{
    PgWriter *writer = writing->writer;
    gint64 changed = 0;
    if (((!writing->direct || writer_casts(writer)) &&
         !(table_make_incoming(writer, error) && empty_incoming(writer, error))) ||
        !pg_script(writer->pg, "SAVEPOINT attempt", error))
        return FALSE;
    if (put_rows(writing, rows, count, &changed, refusal)) {
        *(writer->load->staged ? &writer->staged_rows : &writing->tally->written) += changed;
        return pg_script(writer->pg, "RELEASE attempt", error);
    }
    return error_is(*refusal, ERROR_DATA)
               ? pg_script(writer->pg, "ROLLBACK TO attempt; RELEASE attempt", error)
               : fail_with(error, refusal);
}

static gboolean reject(const Writing *writing, guint row, const char *reason, const char *details,
                       GError **error)
{
    reject_count(writing->tally, writing->batch, row, reason);
    return reject_row(writing->writer, writing->batch, row, details, error);
}

/* The server checks the encoding before it splits a line into columns, so it cannot name the one at fault. */
static gboolean reject_refused(const Writing *writing, guint row, const GError *refusal, GError **error)
{
    const Batch *batch = writing->batch;
    g_autoptr(GString) details = g_string_new(pg_error_details(writing->writer->pg));
    FOR_EACH(const Column, column, batch->encoding == ENCODING_TEXT ? batch->schema->columns : NULL) {
        Cell cell = batch_row(batch, row)[column_index];
        if (column->type != TYPE_BYTES &&
            !g_utf8_validate_len(batch_value(batch, cell), MAX(cell.length, 0), NULL))
            g_string_append_printf(details, "; its column %s holds a NUL or is not UTF-8", column->name);
    }
    return reject(writing, row, refusal->message, details->str, error);
}

/* The window narrows on a refusal until it holds the one row at fault, and widens again after it. */
static gboolean write_rows(Writing *writing, const guint *rows, guint count, GError **error)
{
    for (guint done = 0, window = count; done < count;) {
        g_autoptr(GError) refusal = NULL;
        window = MIN(window, count - done);
        if (!try_rows(writing, rows + done, window, &refusal, error))
            return FALSE;
        if (refusal && writing->direct && !writing->writer->filling && !writing->writer->load->staged) {
            writing->direct = FALSE;
        } else if (refusal && writing->collapsed) {
            writing->start_over = TRUE;
            return TRUE;
        } else if (refusal && window > 1) {
            window /= 2;
        } else {
            if (refusal && !reject_refused(writing, rows[done], refusal, error))
                return FALSE;
            done += window;
            window *= refusal ? 1 : 2;
        }
    }
    return TRUE;
}

/* What a log says was inserted can go straight in, unless a read may have brought it first. */
static gboolean write_inserts_apart(Writing *writing, guint *rows, guint count, GError **error)
{
    g_autofree guint *inserted = g_new(guint, count);
    guint inserts = 0, others = 0;
    for (guint i = 0; i < count; i++)
        *(batch_version(writing->batch, rows[i])->inserted ? &inserted[inserts++] : &rows[others++]) =
            rows[i];
    if (!write_rows(writing, rows, others, error))
        return FALSE;
    writing->direct = inserts >= FEWEST_IN_STRETCH;
    gboolean ok = writing->start_over || write_rows(writing, inserted, inserts, error);
    writing->direct = FALSE;
    return ok;
}

static gboolean write_round(Writing *writing, GArray *rows, GError **error)
{
    guint *numbers = (guint *)(gpointer)rows->data, kept = 0;
    for (guint i = 0; i < rows->len; i++) {
        g_autofree char *reason = reject_reason(writing->batch, numbers[i], writing->writer->mode);
        if (!reason)
            numbers[kept++] = numbers[i];
        else if (!reject(writing, numbers[i], reason, reason, error))
            return FALSE;
    }
    const PgWriter *writer = writing->writer;
    if (writer->mode->follows && !writer->read_is_open && mode_is_keyed(writer->mode) &&
        kept >= FEWEST_IN_STRETCH)
        return write_inserts_apart(writing, numbers, kept, error);
    return write_rows(writing, numbers, kept, error);
}

static gboolean write_rounds(Writing *writing, const GPtrArray *rounds, GError **error)
{
    FOR_EACH(GArray, rows, rounds)
        if (!writing->start_over && !write_round(writing, rows, error))
            return FALSE;
    return TRUE;
}

static gboolean write_in_order(Writing *writing, GError **error)
{
    const PgWriter *writer = writing->writer;
    Tally before = *writing->tally;
    g_autoptr(GPtrArray) rounds =
        batch_rounds(writing->batch, writer->mode->key, mode_is_keyed(writer->mode));
    guint kept = 0;
    FOR_EACH(const GArray, rows, rounds)
        kept += rows->len;
    writing->collapsed = kept < writing->batch->rows;
    /* Rows that share a key have to be judged. */
    writing->direct = writing->direct && rounds->len == 1 && !writing->collapsed;
    if ((writing->collapsed && !pg_script(writer->pg, "SAVEPOINT collapsed", error)) ||
        !write_rounds(writing, rounds, error))
        return FALSE;
    if (!writing->start_over)
        return TRUE;
    *writing->tally = before;
    writing->collapsed = writing->start_over = writing->writer->has_incoming = FALSE;
    g_autoptr(GPtrArray) all = batch_rounds(writing->batch, writer->mode->key, FALSE);
    return pg_script(writer->pg, "ROLLBACK TO collapsed", error) && write_rounds(writing, all, error);
}

gboolean write_batch(PgWriter *writer, Batch *batch, Tally *tally, GError **error)
{
    Writing writing = {writer,
                       batch,
                       tally,
                       {writer->incoming, .wire_types = TRUE, .settle_doubts = batch->settles_doubts},
                       .direct = writer->filling || writer->load->staged ||
                                 (writer->optimistic && writer->load->fills)};
    if (batch->rows == 0)
        return TRUE;
    if (keys_may_overflow(writer, batch) && !keys_index_early(writer, error))
        return FALSE;
    if (writer->optimistic && writer->mode->versioned &&
        !versions_skip(writer, batch, &writing.direct, error))
        return FALSE;
    for (guint row = 0; writer->mode->versioned && row < batch->rows; row++)
        writing.incoming.partial = writing.incoming.partial || batch_row_is_partial(batch, row);
    gboolean distinct =
        writer->mode->follows && writer->mode->key_is_unique && writer->target.lane == LANE_READS;
    if (mode_orders_rows(writer->mode) && !writer->load->staged && !distinct)
        return write_in_order(&writing, error);
    g_autoptr(GPtrArray) rounds = batch_one_round(batch);
    writing.incoming.sifted = unchanged_pays(writer, batch);
    return unchanged_leave_out(writer, batch, rounds->pdata[0], error) &&
           write_rounds(&writing, rounds, error);
}
