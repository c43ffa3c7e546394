/* What BigQuery bills for on demand: the bytes of each column that a statement reads, and the whole table
 * once more if the statement may update or delete. */
#include "adapters/bigquery/client.h"

static const double DOLLARS_PER_BYTE = 6.25 / (1LL << 40); /* the list price in the US */
/* Each table that a statement names counts as at least 10 MiB, and a commit names about eight. */
static const double LEAST_COMMIT_BYTES = 80 << 20;

void bq_report_cost(const BigQuery *bq, const json_t *job)
{
    /* A script's figure includes its statements', up to the one that failed. */
    const char *billed =
        json_text(json_object_get(json_object_get(job, "statistics"), "query"), "totalBytesBilled");
    if (billed)
        host_spend(bq->host, g_ascii_strtod(billed, NULL) * DOLLARS_PER_BYTE);
}

double bq_commit_cost(gint64 table_bytes)
{
    return (LEAST_COMMIT_BYTES + 2 * (double)table_bytes) * DOLLARS_PER_BYTE;
}
