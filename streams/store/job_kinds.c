#include "streams/store/job_kinds.h"

gint64 retry_longest_wait(const RetryRule *rule, gboolean metered)
{
    return (metered ? rule->longest_metered_wait : rule->longest_wait) * G_TIME_SPAN_SECOND;
}

gboolean job_kinds_publish(Store *store, const JobKind *kinds, GError **error)
{
    g_autoptr(json_t) rows = json_array();
    for (const JobKind *kind = kinds; kind->name; kind++)
        json_array_append_new(rows, json_pack("{ss ss sb sb sb sb sb}", "name", kind->name, "crew",
                                              kind->crew->name, "compares", kind->compares,
                                              "runs_while_paused", kind->runs_while_paused, "promised",
                                              kind->promised, "before_teardown", kind->before_teardown,
                                              "ends_with_stream", kind->ends_with_stream));
    g_autofree char *text = json_to_text(rows);
    /* A job that a migration queued has no crew yet. */
    return pool_run(
        store->state,
        "WITH given AS (SELECT * FROM json_populate_recordset(NULL::job_kinds, $1)),"
        " saved AS (INSERT INTO job_kinds TABLE given ON CONFLICT (name) DO UPDATE"
        "  SET crew = excluded.crew, compares = excluded.compares, runs_while_paused = excluded.runs_while_paused,"
        "  promised = excluded.promised, before_teardown = excluded.before_teardown,"
        "  ends_with_stream = excluded.ends_with_stream)"
        " UPDATE jobs SET crew = given.crew FROM given WHERE kind = name AND jobs.crew IS DISTINCT FROM given.crew",
        PG_ARGS(text), error);
}
