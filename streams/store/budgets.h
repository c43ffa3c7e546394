/* What each stream has spent, and which of its jobs wait for its budget. streams/run/pace.h has the rules. */
#pragma once

#include "streams/store/jobs.h"

typedef struct {
    double daily;       /* dollars; 0 for no limit */
    gint64 behind;      /* microseconds that the job's work has waited already */
    gboolean puts_back; /* a job that must wait goes back to the queue, and is then no longer in hand */
    gint64 log_limit;   /* in bytes, for a follower; else 0 */
} BudgetQuestion;

typedef struct {
    gboolean waits;
    gboolean is_charged; /* what the job now spends counts against the budget */
    gint64 longest;      /* microseconds that any of the stream's waiting jobs will have been behind */
} BudgetAnswer;

gboolean budget_ask(Store *store, const Job *job, BudgetQuestion question, BudgetAnswer *answer,
                    GError **error);
gboolean budget_spend(Store *store, const char *stream_id, double dollars, gboolean is_charged,
                      GError **error);
/* For the next two seconds, the stream's events do not wait. */
gboolean budget_hurry_events(Store *store, const Job *job, gboolean is_charged, GError **error);
/* As host_go_first(). */
gboolean budget_hold_events(Store *store, const Job *job, gboolean holds, GError **error);
/* For an array of the runs that a person has asked for, some of which may have been waiting already, or wait
 * for a backfill that is. */
gboolean budget_excuse_runs(Store *store, const char *stream_id, const json_t *runs, GError **error);
/* {"daily", "spentLastDay", "waitingUntil"} */
json_t *budget_status(Store *store, const char *stream_id, double daily, GError **error);
