#include "streams/store/metrics.h"

typedef struct {
    const char *name, *help;
} Definition;

/* Its query gives the labels, named as its first columns are, and then a value for each metric. */
typedef struct {
    const char *query;
    const Definition *metrics;
    gboolean takes_health; /* as $1 */
} MetricQuery;

#define METRICS(...) ((const Definition[]){__VA_ARGS__, {0}})

static const MetricQuery QUERIES[] = {
    {"SELECT '" WEIR_VERSION "' AS version, applied_commit AS applied, head_commit AS head, 1 FROM workspace",
     .metrics = METRICS({"revision_info", "The applied commit and the branch's head."})},
    {"SELECT (applied_commit IS NULL OR applied_commit <> head_commit OR fetch_error IS NOT NULL)::int,"
     " date_part('epoch', now() - fetched_at), jsonb_array_length(problems),"
     " (SELECT count(*) FROM jsonb_object_keys(held)) FROM workspace",
     .metrics = METRICS(
         {"revision_behind", "1 while the branch cannot be fetched or its head is not applied."},
         {"revision_age_seconds", "Time since the branch was last fetched and applied."},
         {"problems", "Problems in flow files."}, {"held_steps", "Flows whose change waits for approval."})},
    {"SELECT slug AS stream, date_part('epoch', now() - coalesce(e.succeeded_at, created_at)), paused::int,"
     " coalesce(date_part('epoch', now() - j.asked_at), 0)"
     " FROM streams s LEFT JOIN entity_rollups e ON e.stream_id = s.id"
     " LEFT JOIN (SELECT stream_id, min(asked_at) AS asked_at FROM jobs WHERE crew = 'reads' GROUP BY 1) j"
     " ON j.stream_id = s.id WHERE removed_at IS NULL",
     .metrics = METRICS(
         {"stream_last_success_age_seconds", "Time since the least recent of its entities last succeeded."},
         {"stream_paused", "1 while the stream is paused."},
         {"stream_oldest_read_age_seconds", "Time since its oldest unfinished read was asked for."})},
    {"SELECT slug AS stream, (health = 'failing' IS TRUE)::int, (health = 'attention' IS TRUE)::int"
     " FROM streams LEFT JOIN (SELECT key, value->>'health' AS health FROM jsonb_each($1)) judged ON key = id"
     " WHERE removed_at IS NULL",
     .metrics = METRICS({"stream_failing", "1 while the stream's health is failing."},
                        {"stream_attention", "1 while the stream's health is attention."}),
     .takes_health = TRUE},
    {"SELECT DISTINCT slug AS stream, reason->>'kind' AS kind, reason->>'health' AS health, 1"
     " FROM jsonb_each($1) JOIN streams ON id = key, jsonb_array_elements(value->'reasons') reason",
     .metrics = METRICS({"stream_reason", "1 for each kind of reason that the stream has."}),
     .takes_health = TRUE},
    /* By entity, since a stream's sum would fall when it drops one, and that reads as a reset. */
    {"SELECT slug AS stream, name AS entity, total_read, total_written, total_rejected, total_events"
     " FROM entities JOIN streams ON id = stream_id WHERE removed_at IS NULL AND NOT retired",
     .metrics = METRICS({"rows_read_total", "Rows that finished runs have read."},
                        {"rows_written_total", "Rows added or changed, by runs and by events."},
                        {"rows_rejected_total", "Rows that the destination could not hold."},
                        {"events_total", "Webhook events and logged changes applied."})},
    {"SELECT name AS crew, count(*) FILTER (WHERE replica IS NULL AND run_at <= now() AND NOT paused),"
     " count(replica) FROM unnest('{reads,events,chores}'::text[]) name"
     " LEFT JOIN (jobs JOIN streams s ON s.id = stream_id) ON crew = name GROUP BY name",
     .metrics = METRICS({"queue_depth", "Jobs that are due and wait for a worker."},
                        {"jobs_running", "Jobs in hand."})},
    {"SELECT slug AS stream, waiting, coalesce(date_part('epoch', now() - from_instant(oldest)), 0), failed"
     " FROM streams s, LATERAL (SELECT count(*) AS waiting, min(received) AS oldest FROM inbox"
     "  WHERE stream_id = s.id AND error IS NULL) a,"
     " LATERAL (SELECT count(*) AS failed FROM inbox WHERE stream_id = s.id AND error IS NOT NULL) b"
     " WHERE removed_at IS NULL AND webhook_token IS NOT NULL",
     .metrics = METRICS({"inbox_backlog", "Acknowledged events that are not applied yet."},
                        {"inbox_oldest_age_seconds", "The age of the oldest of them."},
                        {"inbox_failed", "Events that are set aside."})},
    {"SELECT slug AS stream, name AS slot, retained_bytes FROM logs JOIN streams ON id = stream_id",
     .metrics = METRICS(
         {"log_retained_bytes", "WAL that the source keeps for a stream, paused and removed ones too."})},
};

static void metric_free(gpointer data)
{
    Metric *metric = data;
    g_strfreev(metric->labels);
    g_ptr_array_unref(metric->samples);
    g_free(metric);
}

static Metric *metric_new(const Definition *definition, const PGresult *rows, int labels, int column)
{
    Metric *metric = g_new(Metric, 1);
    *metric = (Metric){definition->name, definition->help, g_new0(char *, labels + 1),
                       g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev)};
    for (int label = 0; label < labels; label++)
        metric->labels[label] = g_strdup(PQfname(rows, label));
    for (int row = 0; row < PQntuples(rows); row++) {
        if (!pg_text(rows, row, column))
            continue;
        GStrv sample = g_new0(char *, labels + 2);
        for (int label = 0; label < labels; label++)
            sample[label] = g_strdup(PQgetvalue(rows, row, label));
        sample[labels] = g_strdup(pg_text(rows, row, column));
        g_ptr_array_add(metric->samples, sample);
    }
    return metric;
}

GPtrArray *metrics_load(Store *store, const json_t *health, GError **error)
{
    g_autofree char *judged = json_to_text(health);
    g_autoptr(GPtrArray) metrics = g_ptr_array_new_with_free_func(metric_free);
    for (guint i = 0; i < G_N_ELEMENTS(QUERIES); i++) {
        g_autoptr(PGresult) rows = pool_query(store->state, QUERIES[i].query,
                                              QUERIES[i].takes_health ? PG_ARGS(judged) : PG_NO_ARGS, error);
        if (!rows)
            return NULL;
        int count = 0;
        while (QUERIES[i].metrics[count].name)
            count++;
        int labels = PQnfields(rows) - count;
        for (int metric = 0; metric < count; metric++)
            g_ptr_array_add(metrics, metric_new(&QUERIES[i].metrics[metric], rows, labels, labels + metric));
    }
    return g_steal_pointer(&metrics);
}
