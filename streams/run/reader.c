#include "streams/run/reader.h"

#include "core/handoff.h"

enum { LONGEST_STALL = 10 * G_USEC_PER_SEC, WORTH_A_RESTART = 4 };

struct Reader {
    Transfer *transfer;
    gboolean may_stop_short;
    Handoff *handoff;

    /* The reading thread's, until it has ended. */
    Handoff *offers;
    gint64 started, first_batch_took;
    gboolean stopped_short;
    json_t *watermark;
};

/* Going on costs as much as starting did, such as a sort of all that is left. A limit is stretched so that
 * this stays a small part of the work: if the first batch took 10 minutes, the snapshot is kept for 40. */
static gboolean has_outlasted(const Reader *reader, gint64 since, gint64 limit)
{
    return g_get_monotonic_time() - since > MAX(limit, WORTH_A_RESTART * reader->first_batch_took);
}

static gboolean offer(gpointer context, Batch *batch, GError **error)
{
    Reader *reader = context;
    gint64 offered = g_get_monotonic_time(), snapshot_limit = reader->transfer->links->options.snapshot_limit;
    gboolean may_stop = reader->may_stop_short && batch->position;
    if (!reader->first_batch_took)
        reader->first_batch_took = offered - reader->started;
    handoff_offer(reader->offers, batch);
    HandoffState state = HANDOFF_WAITING;
    while (state == HANDOFF_WAITING && !reader->stopped_short) {
        state = handoff_wait(reader->offers, G_TIME_SPAN_SECOND);
        reader->stopped_short = may_stop && (has_outlasted(reader, offered, LONGEST_STALL) ||
                                             has_outlasted(reader, reader->started, snapshot_limit));
    }
    return (state == HANDOFF_TAKEN && !reader->stopped_short) || fail_as(error, ERROR_CANCELLED, "cancelled");
}

static gboolean read_all(Handoff *handoff, gpointer context, GError **error)
{
    Reader *reader = context;
    Source *source = reader->transfer->source;
    ReadRequest request = reader->transfer->request;
    request.sink = (BatchSink){offer, reader};
    reader->offers = handoff;
    reader->started = g_get_monotonic_time();
    g_autoptr(GError) failure = NULL;
    return source->connector->read(source, &request, &reader->watermark, &failure) || reader->stopped_short ||
           fail_with(error, &failure);
}

Reader *reader_start(Transfer *transfer, gboolean can_resume)
{
    Reader *reader = g_new0(Reader, 1);
    reader->transfer = transfer;
    reader->may_stop_short = can_resume && transfer->source->connector->holds_snapshot;
    reader->handoff = handoff_start("reader", read_all, reader, (GDestroyNotify)batch_free);
    return reader;
}

gboolean reader_is_ready(Reader *reader, gint64 patience)
{
    return handoff_is_ready(reader->handoff, patience);
}

gboolean reader_stopped_short(const Reader *reader)
{
    return reader->stopped_short;
}

gboolean reader_next(Reader *reader, Batch **batch, GError **error)
{
    gpointer item;
    links_turn_to(reader->transfer->links, SIDE_SOURCE);
    gboolean ok = handoff_take(reader->handoff, &item, error);
    *batch = item;
    return ok;
}

const json_t *reader_watermark(const Reader *reader)
{
    return reader->watermark;
}

void reader_free(Reader *reader)
{
    /* The connector may be waiting for its source, and not for us. */
    Links *links = reader->transfer->links;
    g_atomic_int_set(&links->reading_is_off, TRUE);
    handoff_free(reader->handoff);
    g_atomic_int_set(&links->reading_is_off, FALSE);

    json_decref(reader->watermark);
    g_free(reader);
}
