#include "streams/run/resync.h"

#include "core/yaml.h"

enum { USUAL_OVERLAP_HOURS = 6, USUAL_INTERVAL_DAYS = 7, MOST_UNITS = 100000 };

static gboolean read_span(const char *variable, gint64 unit, gint64 usual, gint64 *span, GError **error)
{
    const char *text = g_getenv(variable);
    char *end = NULL;
    double units = text && *text ? g_ascii_strtod(text, &end) : (double)usual;
    if ((end && *end) || !(units >= 0 && units <= MOST_UNITS))
        return fail_as(error, ERROR_INVALID,
                       "%s must be a number from 0 to %d; correct it in the controller's environment",
                       variable, MOST_UNITS);
    *span = (gint64)(units * (double)unit);
    return TRUE;
}

gboolean resync_narrow(Transfer *transfer, const Job *job, const ResyncNote *note, GError **error)
{
    const json_t *watermark = note->watermark;
    if (!watermark || !g_str_equal(job->kind, "backfill") || job->confirmed ||
        transfer->mode.kind != TABLE_CURRENT)
        return TRUE;
    const char *wish = g_getenv("CDC_INCREMENTAL_RESYNC");
    gboolean wanted = TRUE;
    if (wish && *wish && !text_to_flag(wish, &wanted))
        return fail_as(
            error, ERROR_INVALID,
            "CDC_INCREMENTAL_RESYNC must be on or off; correct it in the controller's environment");
    if (!wanted)
        return TRUE;
    gint64 overlap = 0, interval = 0;
    if (!read_span("CDC_INCREMENTAL_RESYNC_OVERLAP_HOURS", G_TIME_SPAN_HOUR, USUAL_OVERLAP_HOURS, &overlap,
                   error) ||
        !read_span("CDC_FULL_RESYNC_INTERVAL_DAYS", G_TIME_SPAN_DAY, USUAL_INTERVAL_DAYS, &interval, error))
        return FALSE;
    if (g_get_real_time() - note->last_whole_read >= interval)
        return TRUE;
    transfer->load.whole = FALSE;
    transfer->resync_from = watermark;
    transfer->request.overlap = overlap;
    return TRUE;
}

ResyncNote resync_note(const Transfer *transfer, const ResyncNote *before, gint64 started,
                       const json_t *watermark)
{
    if (!transfer->entity->resyncs_changes)
        return (ResyncNote){0};
    if (transfer->load.whole)
        return (ResyncNote){TRUE, watermark, started};
    if (transfer->resync_from)
        return (ResyncNote){TRUE, watermark, before->last_whole_read};
    return *before;
}
