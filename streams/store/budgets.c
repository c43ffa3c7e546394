#include "streams/store/budgets.h"

#define PG_REAL(value) g_ascii_dtostr((char[G_ASCII_DTOSTR_BUF_SIZE]){0}, G_ASCII_DTOSTR_BUF_SIZE, value)

gboolean budget_ask(Store *store, const Job *job, BudgetQuestion question, BudgetAnswer *answer,
                    GError **error)
{
    gboolean is_quick_retry = job->failures > 0 && job->failures <= QUICK_RETRIES && !job->progressed;
    g_autoptr(PGresult) row = pool_query(
        store->state,
        "SELECT waits, is_charged, (extract(epoch FROM longest) * 1e6)::bigint, " PG_SKIP_FLUSH
        " FROM ask_budget($1, $2, nullif($3::float8, 0), $4::bigint * interval '1 us', $5, $6,"
        " nullif($7::bigint, 0))",
        PG_ARGS(PG_INT(job->id), PG_INT(job->fence), PG_REAL(question.daily), PG_INT(question.behind),
                PG_BOOL(question.puts_back), PG_BOOL(is_quick_retry), PG_INT(question.log_limit)),
        error);
    if (!row)
        return FALSE;
    *answer = (BudgetAnswer){pg_flag(row, 0, 0), pg_flag(row, 0, 1), pg_int(row, 0, 2)};
    return pg_text(row, 0, 1) || fail_as(error, ERROR_CANCELLED, "cancelled");
}

gboolean budget_spend(Store *store, const char *stream_id, double dollars, gboolean is_charged,
                      GError **error)
{
    return pool_run(store->state, "SELECT spend(id, $2, $3) FROM streams WHERE id = $1",
                    PG_ARGS(stream_id, PG_REAL(dollars), PG_BOOL(is_charged)), error);
}

gboolean budget_hurry_events(Store *store, const Job *job, gboolean is_charged, GError **error)
{
    return pool_run(store->state,
                    "UPDATE jobs SET hurries_until = now() + interval '2 s', hurries_free = NOT $3"
                    " WHERE id = $1 AND fence = $2 RETURNING wake_paced(stream_id, false)",
                    PG_ARGS(PG_INT(job->id), PG_INT(job->fence), PG_BOOL(is_charged)), error);
}

gboolean budget_hold_events(Store *store, const Job *job, gboolean holds, GError **error)
{
    return pool_run(store->state,
                    "UPDATE jobs SET first_fence = CASE WHEN $3 THEN fence END, hurries_until = NULL"
                    " WHERE id = $1 AND fence = $2",
                    PG_ARGS(PG_INT(job->id), PG_INT(job->fence), PG_BOOL(holds)), error);
}

gboolean budget_excuse_runs(Store *store, const char *stream_id, const json_t *runs, GError **error)
{
    g_autofree char *ids = json_to_text(runs);
    return pool_run(
        store->state,
        "WITH excused AS (UPDATE jobs SET excused_run = run_id, run_at = least(run_at, now())"
        "  WHERE stream_id = (SELECT stream_id FROM budgets WHERE stream_id = $1)"
        "  AND EXISTS (SELECT FROM runs WHERE runs.id IN (SELECT json_array_elements_text($2)::bigint)"
        "   AND (runs.id = run_id OR jobs.kind = 'backfill' AND entity = subject)) RETURNING crew)"
        " SELECT pg_notify('weir', crew) FROM excused GROUP BY crew",
        PG_ARGS(stream_id, ids), error);
}

json_t *budget_status(Store *store, const char *stream_id, double daily, GError **error)
{
    return pool_json(
        store->state,
        "SELECT json_build_object('daily', nullif($2::float8, 0), 'spentLastDay',"
        " (SELECT round(coalesce(sum(dollars), 0)::numeric, 4) FROM spending"
        "  WHERE stream_id = $1 AND hour > now() - interval '1 day'),"
        " 'waitingUntil', (SELECT max(budget_until) FROM jobs WHERE stream_id = $1 AND budget_until > now()))",
        PG_ARGS(stream_id, PG_REAL(daily)), error);
}
