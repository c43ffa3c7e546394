/* One batch into the table or its stage, and then its checkpoint. */
#include "adapters/clickhouse/writer.h"

enum { WORTH_GATHERING = 1 << 20, GATHERED_BYTES = 20 << 20 };

/* Sends the writer's buffer. `more_names` and `more_values` are lists with a leading comma. */
static gboolean send_rows(ChWriter *writer, const char *into, const char *more_names, const char *more_values,
                          GError **error)
{
    g_autofree char *columns = ch_columns(writer, FALSE), *typed = ch_columns(writer, TRUE);
    g_autofree char *structure = g_strconcat(typed, writer->filling ? "" : ", " WAITING_COLUMNS, NULL);
    g_autofree char *sql = ch_format("INSERT INTO %s (%s%s) SELECT *%s FROM input(%L) WHERE 1", into, columns,
                                     more_names, more_values, structure);
    return ch_insert(writer, sql, writer->buffer, error);
}

static gboolean send_waiting(ChWriter *writer, const char *into, GError **error)
{
    return send_rows(writer, into,
                     ", _weir_place, _weir_round, _weir_rejected, _weir_deleted, " COLUMN_EARLIEST
                     ", " COLUMN_LATEST ", " COLUMN_DOUBTED ", _weir_absent",
                     "", error);
}

static gboolean fill(ChWriter *writer, GError **error)
{
    gboolean numbered = writer->mode->kind == TABLE_VERSIONS;
    g_autofree char *stamp = ch_instant(writer->now);
    g_autofree char *values = ch_format(", %s%s", stamp, numbered ? ", 1" : "");
    return send_rows(writer, writer->table,
                     numbered ? ", " COLUMN_SYNCED_AT ", " COLUMN_VERSION : ", " COLUMN_SYNCED_AT, values,
                     error);
}

/* Before the checkpoint, which would otherwise count rows that a TRUNCATE has taken. */
static gboolean check_landed(ChWriter *writer, GError **error)
{
    writer->had_rows = TRUE;
    return ch_hold(writer, error);
}

gboolean ch_send_gathered(Writer *base, Tally *tally, GError **error)
{
    ChWriter *writer = (ChWriter *)base;
    g_autoptr(json_t) progress = g_steal_pointer(&writer->gathered);
    gint64 rows = writer->gathered_rows;
    writer->gathered_rows = 0;
    if (!progress)
        return TRUE;
    if (rows > 0 && (!fill(writer, error) || !check_landed(writer, error)))
        return FALSE;
    tally->written += rows;
    writer->has_written = TRUE;
    return ch_store(writer, g_steal_pointer(&progress), error);
}

/* A small batch means a slow source or the flow's own `batch_size`, and is not kept waiting. */
static gboolean gather(ChWriter *writer, const Batch *batch, gint64 rows, json_t *progress, Tally *tally,
                       GError **error)
{
    json_decref(writer->gathered);
    writer->gathered = json_incref(progress);
    writer->gathered_rows += rows;
    return (writer->has_written && batch->bytes->len >= WORTH_GATHERING &&
            writer->buffer->len < GATHERED_BYTES) ||
           ch_send_gathered(&writer->base, tally, error);
}

static gboolean send_incoming(ChWriter *writer, GError **error)
{
    g_autofree char *columns = ch_columns(writer, TRUE);
    gboolean fits = writer->has_incoming && g_strcmp0(columns, writer->waiting_shape) == 0;
    /* Not left to OR REPLACE, for the reason in ch_stage_begin(). */
    if (writer->has_incoming && !fits && !ch_run(writer, error, "DROP TABLE IF EXISTS %s", writer->incoming))
        return FALSE;
    writer->has_incoming = TRUE;
    g_free(writer->waiting_shape);
    writer->waiting_shape = g_strdup(columns);
    return (fits ? ch_run(writer, error, "TRUNCATE TABLE %s", writer->incoming)
                 : ch_run(writer, error,
                          "CREATE OR REPLACE TABLE %s (%s, " WAITING_COLUMNS
                          ") ENGINE = MergeTree ORDER BY tuple()%s",
                          writer->incoming, columns,
                          writer->target.lane == LANE_EVENTS ? " SETTINGS " DURABLE : "")) &&
           send_waiting(writer, writer->incoming, error);
}

/* With `pending`, the record says before each round that it is the next. */
static gboolean apply_rounds(ChWriter *writer, ChWaiting waiting, gint64 rounds, const json_t *pending,
                             GError **error)
{
    for (; waiting.round < rounds; waiting.round++, waiting.stamp++) {
        if (!ch_apply(writer, &waiting, error))
            return FALSE;
        json_t *next = pending && waiting.round + 1 < rounds ? json_deep_copy(pending) : json_null();
        json_object_set_new(next, "round", json_integer(waiting.round + 1));
        if (pending && !ch_store(writer, json_pack("{so}", "pending", next), error))
            return FALSE;
    }
    return TRUE;
}

gboolean ch_finish_pending(ChWriter *writer, GError **error)
{
    g_autoptr(json_t) pending = json_incref(json_object_get(writer->record, "pending"));
    if (writer->target.lane != LANE_EVENTS || !json_is_object(pending))
        return TRUE;
    g_autofree char *name = ch_scratch_name(writer, "incoming", json_int(pending, "fence"));
    if (!ch_seen(writer, name))
        return ch_store(writer, json_pack("{sn}", "pending"), error);
    g_autofree char *from = ch_format("%I.%I", writer->target.schema, name);
    g_autoptr(Schema) columns = schema_from_json(json_object_get(pending, "columns"));
    gint64 round = json_int(pending, "round");
    ChWaiting waiting = {
        from, writer->table, json_int(pending, "rows"), round, json_int(pending, "stamp") + round, FALSE};
    return ch_fit(writer, columns, error) &&
           apply_rounds(writer, waiting, json_int(pending, "rounds"), pending, error) &&
           ch_run(writer, error, "DROP TABLE IF EXISTS %s", from);
}

/* Applying a key's events twice could add to its history twice. So they count as written once they are in the
 * incoming table, and whoever has the lane next finishes them. */
static gboolean accept_events(ChWriter *writer, const ChWaiting *waiting, gint64 rounds, json_t *progress,
                              GError **error)
{
    g_autoptr(json_t) pending =
        json_pack("{sI sI sI sI so}", "fence", (json_int_t)writer->target.fence, "rows",
                  (json_int_t)waiting->rows, "stamp", (json_int_t)waiting->stamp, "rounds",
                  (json_int_t)rounds, "columns", schema_to_json(writer->schema));
    json_t *changes = json_copy(progress);
    json_object_set(changes, "pending", pending);
    writer->has_pending =
        !ch_store(writer, changes, error) || !apply_rounds(writer, *waiting, rounds, pending, error);
    return !writer->has_pending;
}

static gboolean compare(ChWriter *writer, const ChWaiting *waiting, gint64 rounds, json_t *progress,
                        Tally *tally, GError **error)
{
    const Mode *mode = writer->mode;
    gboolean repeatable = writer->target.lane == LANE_READS || waiting->settles_doubts ||
                          mode_is_keyed(mode) || (mode_uses_key(mode) && rounds == 1);
    return send_incoming(writer, error) &&
           (repeatable ? apply_rounds(writer, *waiting, rounds, NULL, error)
                       : accept_events(writer, waiting, rounds, progress, error)) &&
           ch_count_stamped(writer, writer->table, waiting->stamp, rounds, &tally->written, error);
}

/* The record keeps the start of the first load, to tell events about rows that it did not find. */
static void note_first_load(const ChWriter *writer, const Batch *batch, json_t *progress)
{
    if (!mode_is_keyed(writer->mode) || !writer->mode->versioned || !writer->base.stored.empty ||
        writer->target.lane != LANE_READS || batch->settles_doubts || batch->rows == 0)
        return;
    json_object_set_new(progress, "filled_from", record_earliest(writer->record, "filled_from", batch));
}

gboolean ch_write(ChWriter *writer, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error)
{
    g_autoptr(json_t) progress = record_progress(&writer->target, writer->load, checkpoint);
    ChWaiting waiting = {writer->incoming, writer->table, .stamp = writer->now,
                         .settles_doubts = batch->settles_doubts};
    guint rounds;
    gint64 rejected = tally->rejected;
    if (!ch_encode_batch(writer, batch, tally, &waiting, &rounds, error))
        return FALSE;
    if (writer->filling)
        return gather(writer, batch, waiting.rows, progress, tally, error);
    gboolean ok = TRUE;
    if (waiting.rows > 0 && writer->load->staged) {
        ok = ch_stage_fit(writer, error) && send_waiting(writer, writer->stage, error);
        writer->staged_rows += waiting.rows;
        json_object_set_new(progress, "staged_rows", json_integer(writer->staged_rows));
    } else if (waiting.rows > 0) {
        gboolean some_land = tally->rejected - rejected < batch->rows;
        ok = compare(writer, &waiting, rounds, progress, tally, error) &&
             (!some_land || check_landed(writer, error));
        note_first_load(writer, batch, progress);
    }
    return ok && ch_store(writer, g_steal_pointer(&progress), error);
}
