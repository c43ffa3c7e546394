/* BigQuery's REST API: requests, jobs and their errors. */
#pragma once

#include "adapters/adapter.h"
#include "core/error.h"
#include "core/http/token.h"

/* What Weir's own statements fail with, for bq_fail() to know. */
#define OVERTAKEN "weir: overtaken"
#define EMPTIED "weir: emptied"

typedef struct {
    Destination base;
    const Host *host;
    HttpClient *http;
    char *api, *project;
    json_t *credentials;
    AccessToken token;
    char *dataset, *location; /* as last chosen */
} BigQuery;

/* login.c */
gboolean bq_configure(BigQuery *bq, const json_t *config, GError **error);
const char *bq_token(BigQuery *bq, GError **error);

/* client.c. Paths start below the project. ERROR_CONFLICT means that another writer got in first. */
json_t *bq_call(BigQuery *bq, const char *method, const char *path, const json_t *body, GError **error);
json_t *bq_upload(BigQuery *bq, const json_t *job, const GString *data, GError **error);
/* From one of the API's {"reason", "message"} objects. Returns FALSE. */
gboolean bq_fail(const json_t *problem, long status, GError **error);
/* Later calls are about this dataset, and jobs run in its region. */
gboolean bq_use_dataset(BigQuery *bq, const char *dataset, GError **error);
char *bq_table_path(const BigQuery *bq, const char *table, const char *suffix);
/* The resource at bq_table_path(); JSON null when there is no such table. */
json_t *bq_table(BigQuery *bq, const char *table, const char *suffix, GError **error);
/* `project.dataset.table`, quoted. */
char *bq_table_sql(const BigQuery *bq, const char *table);
char *bq_quote(const char *name);

/* cost.c */
/* Tells the host what a job that has ended was billed. */
void bq_report_cost(const BigQuery *bq, const json_t *job);
/* Adapter.commit_cost() */
double bq_commit_cost(gint64 table_bytes);

/* jobs.c */
/* The rows of a query, or of a script's last statement. `values` is an object of named strings and integers.
 * `id` may be NULL. */
json_t *bq_query(BigQuery *bq, const char *id, const char *sql, json_t *values, GError **error);
const char *bq_text(const json_t *row, guint column);
gint64 bq_int(const json_t *row, guint column);
/* Waits until the job has ended in any way. If it has not started, it never will. */
gboolean bq_await(BigQuery *bq, const char *id, GError **error);
/* Starts to load lines into the column `line` of a table that expires, unless an earlier try already has.
 * Returns the job's id. */
char *bq_load_start(BigQuery *bq, const char *table, const GString *lines, GError **error);
gboolean bq_load_end(BigQuery *bq, const char *id, GError **error);
