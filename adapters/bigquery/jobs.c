/* Query and load jobs. Weir names each job itself, so that a request that is sent twice starts it once. */
#include "adapters/bigquery/client.h"
#include "core/digest.h"

enum { MOST_LOAD_TRIES = 20, JOB_HOURS = 6, STAGING_DAYS = 3 };
static const gint64 FIRST_PAUSE = 50 * G_TIME_SPAN_MILLISECOND, LONGEST_PAUSE = G_USEC_PER_SEC;

static const json_t *job_failure(const json_t *job)
{
    return json_object_get(json_object_get(job, "status"), "errorResult");
}

static gboolean job_is_done(const json_t *job)
{
    return g_strcmp0(json_text(json_object_get(job, "status"), "state"), "DONE") == 0;
}

static json_t *wait_for_job(BigQuery *bq, const char *id, GError **error)
{
    g_autofree char *name = g_uri_escape_string(id, NULL, FALSE);
    g_autofree char *path = g_strdup_printf("jobs/%s?location=%s", name, bq->location);
    gint64 deadline = g_get_monotonic_time() + JOB_HOURS * G_TIME_SPAN_HOUR;
    for (gint64 pause = FIRST_PAUSE; g_get_monotonic_time() < deadline;
         pause = MIN(pause * 3 / 2, LONGEST_PAUSE)) {
        g_autoptr(json_t) job = bq_call(bq, "GET", path, NULL, error);
        if (!job || job_is_done(job))
            return g_steal_pointer(&job);
        if (!host_sleep(bq->host, pause, error))
            return NULL;
    }
    return fail_null(error, ERROR_TRANSIENT, "BigQuery job %s has not ended in %d hours", id, JOB_HOURS);
}

/* The new job, or once it has ended the one that had the id already. Takes `configuration`. */
static json_t *start_job(BigQuery *bq, const char *id, json_t *configuration, const GString *data,
                         GError **error)
{
    g_autoptr(json_t) request =
        json_pack("{s{ss ss ss} so}", "jobReference", "projectId", bq->project, "jobId", id, "location",
                  bq->location, "configuration", configuration);
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) job =
        data ? bq_upload(bq, request, data, &failure) : bq_call(bq, "POST", "jobs", request, &failure);
    if (job || error_is(failure, ERROR_CONFLICT))
        return job ? g_steal_pointer(&job) : wait_for_job(bq, id, error);
    fail_with(error, &failure);
    return NULL;
}

static json_t *parameters(json_t *values)
{
    json_t *list = json_array(), *value;
    const char *name;
    json_object_foreach(values, name, value) {
        gboolean whole = json_is_integer(value);
        json_t *text =
            whole ? json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)) : json_incref(value);
        json_array_append_new(list, json_pack("{ss s{ss} s{so}}", "name", name, "parameterType", "type",
                                              whole ? "INT64" : "STRING", "parameterValue", "value", text));
    }
    return list;
}

static json_t *read_results(BigQuery *bq, const char *id, GError **error)
{
    g_autoptr(json_t) rows = json_array();
    g_autofree char *next = NULL;
    do {
        g_autofree char *path = g_strdup_printf("queries/%s?location=%s%s%s", id, bq->location,
                                                next ? "&pageToken=" : "", next ? next : "");
        g_autoptr(json_t) page = bq_call(bq, "GET", path, NULL, error);
        if (!page)
            return NULL;
        if (!json_flag(page, "jobComplete"))
            return fail_null(error, ERROR_TRANSIENT, "BigQuery has no results for job %s yet", id);
        json_array_extend(rows, json_object_get(page, "rows"));
        const char *token = json_text(page, "pageToken");
        g_free(next);
        next = token ? g_uri_escape_string(token, NULL, FALSE) : NULL;
    } while (next);
    return g_steal_pointer(&rows);
}

/* The job, once it has ended. */
static json_t *run_query(BigQuery *bq, const char *id, const char *sql, json_t *values, GError **error)
{
    json_t *configuration = json_pack("{s{ss sb ss so}}", "query", "query", sql, "useLegacySql", FALSE,
                                      "parameterMode", "NAMED", "queryParameters", parameters(values));
    g_autoptr(json_t) started = start_job(bq, id, configuration, NULL, error);
    return !started || job_is_done(started) ? json_incref(started) : wait_for_job(bq, id, error);
}

json_t *bq_query(BigQuery *bq, const char *id, const char *sql, json_t *values, GError **error)
{
    g_autofree char *random = random_hex(32);
    g_autofree char *name = id ? g_strdup(id) : g_strconcat("weir_", random, NULL);
    g_autoptr(json_t) job = run_query(bq, name, sql, values, error);
    bq_report_cost(bq, job);
    if (!job || (job_failure(job) && !bq_fail(job_failure(job), 0, error)))
        return NULL;
    return read_results(bq, name, error);
}

gboolean bq_await(BigQuery *bq, const char *id, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) job = wait_for_job(bq, id, &failure);
    if (!error_is(failure, ERROR_NOT_FOUND))
        return job || fail_with(error, &failure);
    /* Its request may still be on the way. An id serves one job only, so that request now finds a job that
     * has failed, and its sender tries again. This query reads no table and is not billed. */
    job = run_query(bq, id, "SELECT ERROR('" OVERTAKEN "')", NULL, error);
    return job != NULL;
}

const char *bq_text(const json_t *row, guint column)
{
    return json_text(json_array_get(json_object_get(row, "f"), column), "v");
}

gint64 bq_int(const json_t *row, guint column)
{
    const char *text = bq_text(row, column);
    return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

static json_t *line_table(const BigQuery *bq, const char *table, const char *reference_key)
{
    return json_pack("{s{ss ss ss} s{s[{ss ss}]}}", reference_key, "projectId", bq->project, "datasetId",
                     bq->dataset, "tableId", table, "schema", "fields", "name", "line", "type", "STRING");
}

static json_t *make_staging_table(BigQuery *bq, const char *table, GError **error)
{
    g_autoptr(json_t) wanted = line_table(bq, table, "tableReference");
    gint64 expiry = (g_get_real_time() + STAGING_DAYS * G_TIME_SPAN_DAY) / 1000;
    json_object_set_new(wanted, "expirationTime", json_sprintf("%" G_GINT64_FORMAT, expiry));
    g_autofree char *path = g_strdup_printf("datasets/%s/tables", bq->dataset);
    g_autoptr(GError) failure = NULL;
    json_t *made = bq_call(bq, "POST", path, wanted, &failure);
    if (error_is(failure, ERROR_CONFLICT))
        return bq_table(bq, table, "", error);
    if (!made)
        fail_with(error, &failure);
    return made;
}

/* Lines hold no tab, so as unquoted tab-separated values each is one cell. */
static json_t *load_configuration(const BigQuery *bq, const char *table)
{
    json_t *load = line_table(bq, table, "destinationTable");
    json_object_update_new(load, json_pack("{ss ss ss ss ss}", "sourceFormat", "CSV", "fieldDelimiter", "\t",
                                           "quote", "", "writeDisposition", "WRITE_TRUNCATE",
                                           "createDisposition", "CREATE_NEVER"));
    return json_pack("{so}", "load", load);
}

char *bq_load_start(BigQuery *bq, const char *table, const GString *lines, GError **error)
{
    g_autoptr(json_t) staging = make_staging_table(bq, table, error);
    const char *created = json_text(staging, "creationTime");
    if (!created)
        return staging ? fail_null(error, ERROR_TRANSIENT, "staging table %s was removed", table) : NULL;
    /* A failed job keeps its id, so the next try takes the next one. */
    for (guint attempt = 0;; attempt++) {
        g_autofree char *id = g_strdup_printf("%s_%s_%u", table + 1, created, attempt);
        gint64 asked = g_get_real_time() / 1000;
        g_autoptr(json_t) job = start_job(bq, id, load_configuration(bq, table), lines, error);
        if (!job || !job_failure(job))
            return job ? g_steal_pointer(&id) : NULL;
        const char *started = json_text(json_object_get(job, "statistics"), "creationTime");
        gboolean earlier = started && g_ascii_strtoll(started, NULL, 10) < asked;
        if (attempt == MOST_LOAD_TRIES) {
            g_autofree char *path = bq_table_path(bq, table, "");
            json_decref(bq_call(bq, "DELETE", path, NULL, NULL));
        }
        if (!earlier || attempt == MOST_LOAD_TRIES) {
            bq_fail(job_failure(job), 0, error);
            return NULL;
        }
    }
}

gboolean bq_load_end(BigQuery *bq, const char *id, GError **error)
{
    g_autoptr(json_t) job = wait_for_job(bq, id, error);
    g_autoptr(GError) failure = NULL;
    if (!job || !job_failure(job))
        return job != NULL;
    bq_fail(job_failure(job), 0, &failure);
    /* The lines may no longer be at hand, so only a new run can try again. */
    if (error_is(failure, ERROR_CONFLICT))
        failure->code = ERROR_TRANSIENT;
    return fail_with(error, &failure);
}
