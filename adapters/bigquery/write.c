/* One batch into the table or its stage, with the rows that BigQuery cannot hold picked out. */
#include <string.h>

#include "adapters/bigquery/writer.h"
#include "adapters/rejects.h"

#include "core/schema/rounds.h"

enum {
    MOST_HELD = 128,          /* a query may name 1,000 tables */
    LONGEST_HOLD = 600,       /* seconds */
    ROUNDS_PER_COMMIT = 8,    /* a table takes 25 statements in 10 seconds */
    LONGEST_SCRIPT = 1000000, /* BigQuery takes 1,024K characters, and the commit adds a few of its own */
    ROUND_REJECTED = -1, /* the line has only the key, so that its stored row does not count as missing */
};

typedef struct {
    Batch *batch;
    const json_t *checkpoint;
    gint64 written;
    GPtrArray *reasons; /* for each row, why it is rejected, or NULL */
    GPtrArray *rounds;
    guint rounds_done;

} Writing;

static guint find_rejects(const BqWriter *writer, Writing *writing, const LineWriter *encoder)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    guint count = 0;
    g_ptr_array_set_size(writing->reasons, 0);
    for (guint row = 0; row < writing->batch->rows; row++) {
        char *reason = reject_reason(writing->batch, row, writer->mode);
        reason = reason ? reason : bq_line(encoder, row, FALSE, g_string_truncate(scratch, 0));
        g_ptr_array_add(writing->reasons, reason);
        count += reason != NULL;
    }
    return count;
}

/* Apart from the rows' transaction, as every table shares this one. Doing it twice changes nothing. */
static gboolean keep_rejects(BqWriter *writer, Writing *writing, GError **error)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    guint count = 0;
    for (guint row = 0; row < writing->batch->rows; row++) {
        if (!writing->reasons->pdata[row])
            continue;
        g_autoptr(json_t) record = reject_record(writing->batch, row);
        g_autofree char *text = json_to_text(record);
        g_autofree char *digest = reject_digest(text);
        g_autoptr(json_t) line = json_pack("[s s s]", digest, text, writing->reasons->pdata[row]);
        g_autofree char *encoded = json_to_text(line);
        g_string_append_c(g_string_append(lines, encoded), '\n');
        count++;
    }
    g_autoptr(json_t) loads = json_array();
    const char *relation =
        bq_send_lines(writer, loads, lines, count, error) ? bq_sent_lines(writer, loads, error) : NULL;
    if (!relation)
        return FALSE;
    const char *rejects = bq_keep(writer, bq_table_sql(writer->bq, REJECTS_TABLE));
    json_object_set_new(writer->values, "name", json_string(writer->target.table));
    bq_add(writer,
           "CREATE TABLE IF NOT EXISTS %s (table_name STRING, digest STRING, record STRING, reason STRING,"
           " first_seen_at TIMESTAMP, last_seen_at TIMESTAMP);\n"
           "MERGE INTO %s t USING (SELECT DISTINCT JSON_VALUE(l.line, '$[0]') AS digest,"
           " JSON_VALUE(l.line, '$[1]') AS record, JSON_VALUE(l.line, '$[2]') AS reason FROM %s l) s"
           " ON t.table_name = @name AND t.digest = s.digest"
           " WHEN MATCHED THEN UPDATE SET reason = s.reason, last_seen_at = CURRENT_TIMESTAMP()"
           " WHEN NOT MATCHED THEN INSERT (table_name, digest, record, reason, first_seen_at, last_seen_at)"
           " VALUES (@name, s.digest, s.record, s.reason, CURRENT_TIMESTAMP(), CURRENT_TIMESTAMP())",
           rejects, rejects, relation);
    g_autoptr(json_t) done = bq_query(writer->bq, NULL, writer->script->str, writer->values, error);
    g_string_truncate(writer->script, 0);
    json_object_clear(writer->values);
    if (done)
        bq_drop_loads(writer, loads);
    return done != NULL;
}

static GPtrArray *make_rounds(const BqWriter *writer, Batch *batch, gboolean has_rejects)
{
    /* An older row may be left out only for a newer one that lands. */
    if (mode_orders_rows(writer->mode) && !writer->load->staged)
        return batch_rounds(batch, writer->mode->key, mode_is_keyed(writer->mode) && !has_rejects);
    return batch_one_round(batch);
}

typedef struct {
    GString *text;
    guint lines, rows;
    guint rounds;
    guint rounds_left; /* the last of those, for which the script had no room */
    gboolean settles_doubts;
    gint64 earliest;
} Encoded;

static void encode_round(const BqWriter *writer, const Writing *writing, const LineWriter *encoder,
                         guint round, Encoded *out)
{
    const GArray *rows = writing->rounds->pdata[writing->rounds_done + round];
    gint64 first = writer->held.lines + (writer->load->staged ? json_int(writer->record, "staged_lines") : 0);
    for (guint i = 0; i < rows->len; i++) {
        guint row = g_array_index(rows, guint, i);
        gboolean rejected = writing->reasons->pdata[row] != NULL;
        g_autofree char *refusal = bq_line(encoder, row, rejected, out->text);
        if (refusal)
            continue;
        bq_end_line(out->text, first + out->lines++, rejected ? ROUND_REJECTED : (int)round);
        out->rows += !rejected;
    }
}

static void add_to_stage(const BqWriter *writer, const char *lines, const Encoded *encoded)
{
    bq_add(writer, "INSERT INTO %s (line) SELECT l.line FROM %s l", writer->stage, lines);
    json_int_t rows = json_int(writer->record, "staged_rows") + writer->held.rows + encoded->rows;
    json_int_t count = json_int(writer->record, "staged_lines") + writer->held.lines + encoded->lines;
    json_object_update_new(writer->changes, json_pack("{sI sI}", "staged_rows", rows, "staged_lines", count));
}

/* Returns how many rounds it added: the first, and as many more as the script has room for. Each names every
 * column several times, so of a wide table's eight rounds perhaps three fit. */
static guint add_rounds(const BqWriter *writer, const char *typed, const Encoded *encoded, gsize reserved)
{
    /* A round may move a row to another partition, so the probe holds only for the first. */
    const char *within = bq_prune(writer, typed);
    for (guint round = 0; round < encoded->rounds; round++) {
        gsize before = writer->script->len;
        /* A transaction cannot replace a temporary table, so the last round's goes first. */
        if (round > 0)
            bq_add(writer, "DROP TABLE _weir_judged");
        bq_apply(writer, TEXT(writer, "(SELECT * FROM (%s) WHERE _weir_round = %u)", typed, round),
                 round ? bq_everywhere(writer) : within, encoded->settles_doubts);
        if (round > 0 && writer->script->len + reserved > LONGEST_SCRIPT) {
            g_string_truncate(writer->script, before);
            return round;
        }
    }
    return encoded->rounds;
}

static void add_to_table(const BqWriter *writer, const char *lines, Encoded *encoded)
{
    const char *typed = bq_typed_rows(writer, lines);
    /* TRUNCATE keeps a table's identity, and these rows would hide that it was empty. */
    if (writer->has_rows)
        bq_add(writer, REQUIRE("EXISTS (SELECT 1 FROM %s)", EMPTIED), bq_stored(writer));
    /* Fetching a rejected record again would only be rejected again. */
    const char *settling = NULL;
    if (encoded->settles_doubts)
        settling = TEXT(
            writer,
            "UPDATE %s SET doubted = FALSE WHERE row_key IN (SELECT %s FROM (%s) s WHERE _weir_round < 0)",
            writer->versions, bq_fingerprint(writer, writer->key, "s"), typed);
    encoded->rounds_left =
        encoded->rounds - add_rounds(writer, typed, encoded, settling ? strlen(settling) : 0);
    if (settling)
        bq_add(writer, "%s", settling);
}

static void note_first_load(const BqWriter *writer, gint64 earliest)
{
    if (writer->target.lane == LANE_READS && writer->base.stored.empty && earliest != G_MAXINT64 &&
        mode_is_keyed(writer->mode) && !writer->load->compares && !json_int(writer->record, "filled_from"))
        json_object_set_new(writer->changes, "filled_from", json_integer(earliest));
}

/* Commits what is held together with `encoded`, which may have no lines. */
static gboolean commit_lines(BqWriter *writer, Encoded *encoded, const json_t *checkpoint, gint64 *written,
                             GError **error)
{
    Held *held = &writer->held;
    g_autoptr(json_t) loads = json_copy(held->loads);
    if (encoded->lines && !bq_send_lines(writer, loads, encoded->text, encoded->lines, error))
        return FALSE;
    if (encoded->lines || held->lines) {
        const char *lines = bq_sent_lines(writer, loads, error);
        if (!lines)
            return FALSE;
        if (writer->load->staged)
            add_to_stage(writer, lines, encoded);
        else
            add_to_table(writer, lines, encoded);
    }
    /* The batch's checkpoint goes with its last round. */
    if (encoded->rounds_left)
        checkpoint = NULL;
    note_first_load(writer, held->lines ? MIN(held->earliest, encoded->earliest) : encoded->earliest);
    json_object_update_new(writer->changes, record_progress(&writer->target, writer->load,
                                                            checkpoint ? checkpoint : held->checkpoint));
    if (!bq_commit(writer, written, error))
        return FALSE;
    writer->has_rows |=
        held->rows + encoded->rows > 0 && !writer->load->staged && !writer->mode->versioned &&
        writer->target.lane == LANE_READS &&
        !json_object_get(json_object_get(writer->resource, "timePartitioning"), "expirationMs");
    bq_drop_loads(writer, loads);
    json_array_clear(held->loads);
    json_decref(held->checkpoint);
    *held = (Held){held->loads, .most = MIN(2 * held->most + 1, MOST_HELD)};
    return TRUE;
}

/* Whether the batch may share a statement with others, in which only the newest row of a key counts. */
static gboolean can_join(const BqWriter *writer, const Batch *batch)
{
    gboolean joins = writer->target.lane == LANE_READS && !batch->settles_doubts;
    for (guint row = 0; joins && writer->mode->versioned && row < batch->rows; row++)
        joins = !batch_row_is_partial(batch, row);
    return joins;
}

/* A small batch means a slow source or the flow's own `batch_size`, and is not kept waiting. */
static gboolean can_hold(const BqWriter *writer, const Writing *writing, const Encoded *encoded)
{
    const Held *held = &writer->held;
    return can_join(writer, writing->batch) && writing->rounds->len == 1 && !bq_fits_inline(encoded->text) &&
           json_array_size(held->loads) < held->most &&
           (!held->lines || g_get_monotonic_time() - held->since < LONGEST_HOLD * G_TIME_SPAN_SECOND);
}

/* The load runs while the next batch is read and sent. */
static gboolean hold(BqWriter *writer, const Encoded *encoded, const json_t *checkpoint, GError **error)
{
    Held *held = &writer->held;
    if (!bq_commit(writer, NULL, error) ||
        !bq_send_lines(writer, held->loads, encoded->text, encoded->lines, error))
        return FALSE;
    held->since = held->lines ? held->since : g_get_monotonic_time();
    held->earliest = held->lines ? MIN(held->earliest, encoded->earliest) : encoded->earliest;
    held->lines += encoded->lines;
    held->rows += encoded->rows;
    if (checkpoint) {
        json_decref(held->checkpoint);
        held->checkpoint = json_deep_copy(checkpoint);
    }
    return TRUE;
}

static gboolean write_rounds(BqWriter *writer, Writing *writing, const LineWriter *encoder, GError **error)
{
    const Batch *batch = writing->batch;
    g_autoptr(GString) text = g_string_new(NULL);
    guint rounds = MIN(ROUNDS_PER_COMMIT, writing->rounds->len - writing->rounds_done);
    Encoded encoded = {text, .rounds = MAX(rounds, 1), .settles_doubts = batch->settles_doubts,
                       .earliest = batch->versions ? batch_earliest(batch) : G_MAXINT64};
    for (guint round = 0; round < rounds; round++)
        encode_round(writer, writing, encoder, round, &encoded);
    const json_t *checkpoint =
        writing->rounds_done + rounds == writing->rounds->len ? writing->checkpoint : NULL;
    if (can_hold(writer, writing, &encoded)
            ? !hold(writer, &encoded, checkpoint, error)
            : !commit_lines(writer, &encoded, checkpoint, &writing->written, error))
        return FALSE;
    writing->rounds_done += rounds - encoded.rounds_left;
    return TRUE;
}

static gboolean write_step(BqWriter *writer, gpointer context, GError **error)
{
    Writing *writing = context;
    if (!bq_fit(writer, error))
        return FALSE;
    g_autoptr(LineWriter) encoder = bq_lines_new(writer, writing->batch);
    gboolean has_rejects = find_rejects(writer, writing, encoder) > 0;
    if (has_rejects && !keep_rejects(writer, writing, error))
        return FALSE;
    if (has_rejects && writer->repair_failed)
        json_object_set_new(writer->changes, "misfits", json_true());
    if (!writing->rounds)
        writing->rounds = make_rounds(writer, writing->batch, has_rejects);
    return write_rounds(writer, writing, encoder, error);
}

static gboolean flush_step(BqWriter *writer, gpointer written, GError **error)
{
    return bq_fit(writer, error) &&
           commit_lines(writer, &(Encoded){.rounds = 1, .earliest = G_MAXINT64}, NULL, written, error);
}

gboolean bq_flush(Writer *base, Tally *tally, GError **error)
{
    BqWriter *writer = (BqWriter *)base;
    return writer->held.lines == 0 || bq_attempt(writer, flush_step, &tally->written, error);
}

gboolean bq_write(BqWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error)
{
    if ((batch->schema != writer->schema || !can_join(writer, batch)) &&
        !bq_flush(&writer->base, tally, error))
        return FALSE;
    bq_set_schema(writer, batch->schema);
    g_autoptr(GPtrArray) reasons = g_ptr_array_new_with_free_func(g_free);
    Writing writing = {batch, checkpoint, .reasons = reasons};
    gboolean ok;
    do
        ok = bq_attempt(writer, write_step, &writing, error);
    while (ok && writing.rounds_done < writing.rounds->len);
    g_clear_pointer(&writing.rounds, g_ptr_array_unref);
    if (!ok)
        return FALSE;
    tally->written += writing.written;
    for (guint row = 0; row < batch->rows; row++)
        if (reasons->pdata[row])
            reject_count(tally, batch, row, reasons->pdata[row]);
    return TRUE;
}
