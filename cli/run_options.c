#include "cli/run_options.h"

#include "core/error.h"
#include "core/yaml.h"

enum { MOST_USUAL_CONNECTIONS = 3, USUAL_OVERLAP_HOURS = 6, USUAL_INTERVAL_DAYS = 7, MOST_UNITS = 100000 };

/* Without the spaces around it; empty when it is not set. */
static char *variable_text(const char *name)
{
    const char *text = g_getenv(name);
    return g_strstrip(g_strdup(text ? text : ""));
}

/* One that is not set is on. */
static gboolean read_switch(const char *name, gboolean *is_on, GError **error)
{
    g_autofree char *text = variable_text(name);
    *is_on = TRUE;
    if (*text && !text_to_flag(text, is_on))
        return fail_as(error, ERROR_INVALID,
                       "%s must be on or off; correct it in the controller's environment", name);
    return TRUE;
}

static gboolean read_duration(const char *name, gint64 unit, int usual_units, gint64 *duration,
                              GError **error)
{
    g_autofree char *text = variable_text(name);
    char *rest = text;
    double units = *text ? g_ascii_strtod(text, &rest) : usual_units;
    gboolean in_range = units >= 0 && units <= MOST_UNITS;
    if (*rest || !in_range)
        return fail_as(error, ERROR_INVALID,
                       "%s must be a number from 0 to %d; correct it in the controller's environment", name,
                       MOST_UNITS);
    *duration = (gint64)(units * (double)unit);
    return TRUE;
}

static gboolean read_variables(RunOptions *options, GError **error)
{
    gboolean prunes;
    if (!read_switch("CDC_BQ_MERGE_PARTITION_PRUNE", &prunes, error))
        return FALSE;
    options->scans_every_partition = !prunes;
    return read_switch("CDC_INCREMENTAL_RESYNC", &options->narrows_resyncs, error) &&
           read_duration("CDC_INCREMENTAL_RESYNC_OVERLAP_HOURS", G_TIME_SPAN_HOUR, USUAL_OVERLAP_HOURS,
                         &options->resync_overlap, error) &&
           read_duration("CDC_FULL_RESYNC_INTERVAL_DAYS", G_TIME_SPAN_DAY, USUAL_INTERVAL_DAYS,
                         &options->whole_read_every, error);
}

gboolean read_run_options(const Arguments *arguments, RunOptions *options, GError **error)
{
    gint64 connections;
    if (!flag_number(arguments, "lanes", 0, 16, &connections, error) ||
        !flag_number(arguments, "handover-rows", 1, G_MAXINT64 / 2, &options->handover_rows, error) ||
        !flag_duration(arguments, "snapshot-limit", &options->snapshot_limit, error))
        return FALSE;
    options->connections =
        connections ? connections : CLAMP(g_get_num_processors() / 2, 1, MOST_USUAL_CONNECTIONS);
    return read_variables(options, error);
}
