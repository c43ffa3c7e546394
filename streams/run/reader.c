#include "streams/run/reader.h"

#include "core/handoff.h"

struct Reader {
    Transfer *transfer;
    Handoff *handoff;
    json_t *watermark;
};

static gboolean offer(gpointer handoff, Batch *batch, GError **error)
{
    handoff_offer(handoff, batch);
    HandoffState state = HANDOFF_WAITING;
    while (state == HANDOFF_WAITING)
        state = handoff_wait(handoff, G_TIME_SPAN_MINUTE);
    return state == HANDOFF_TAKEN || fail_as(error, ERROR_CANCELLED, "cancelled");
}

static gboolean read_all(Handoff *handoff, gpointer context, GError **error)
{
    Reader *reader = context;
    Source *source = reader->transfer->source;
    ReadRequest request = reader->transfer->request;
    request.sink = (BatchSink){offer, handoff};
    return source->connector->read(source, &request, &reader->watermark, error);
}

Reader *reader_start(Transfer *transfer)
{
    Reader *reader = g_new0(Reader, 1);
    reader->transfer = transfer;
    reader->handoff = handoff_start("reader", read_all, reader, (GDestroyNotify)batch_free);
    return reader;
}

gboolean reader_next(Reader *reader, Batch **batch, GError **error)
{
    gpointer item;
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
