/* Which version of a row wins, where events mix with reads. The rule is here twice, side by side: in C, and
 * as SQL for destinations that must judge rows where they are. A test holds the two together.
 *
 * A row's span is the time in which it is known to have been true. For each key, deleted ones too, the
 * destination keeps the span of what it stores. Say that is 10 to 12, and a row arrives:
 *
 *   13 to 14   It is newer, and becomes the current row.
 *    8 to 9    It is older. A history keeps it below its key's newest row, if it has one. Else it goes.
 *   11 to 13   The order is unknown. If it agrees with the stored row, nothing is at stake. If not, the
 *              stored row stays and the key is in doubt, until a fetch later than 13 settles it. With no way
 *              to fetch, the later arrival wins.
 *
 * A whole read that removes what it lacks speaks for every key, even one that was never stored. If it began
 * at 20, a row from 13 to 14 whose key has no live row was deleted in between. It counts as older, or where
 * it can be fetched is in doubt. */
#pragma once

#include "adapters/rules/plan.h"

/* What is stored for a key. */
typedef struct {
    gboolean known, doubted;
    gint64 earliest, latest;
} Span;

/* What holds for all the rows of a batch. */
typedef struct {
    gboolean fetches_doubts, settles_doubts; /* the plan's, and the batch's */
    /* When the first load began, or 0. A record that it did not find, yet is older, may have been deleted. */
    gint64 first_load_from;
    gint64 swept_until; /* a record from before this that has no live row has been deleted; or 0 */
} Judging;

typedef enum { VERDICT_CURRENT, VERDICT_DISPUTED, VERDICT_OLDER } Verdict;

/* What the table has for a key. */
typedef enum { PRESENCE_NONE, PRESENCE_MARKED, PRESENCE_LIVE } Presence;

/* `agrees` says that the table shows the same values, or the same absence. Unless the row is older, `span`
 * becomes what is to be stored. */
Verdict order_judge(const Judging *judging, const RowVersion *row, Presence presence, gboolean agrees,
                    Span *span);
/* For a row that a read which began at `instant` did not find, so that no older event brings it back. */
void order_note_absence(Span *span, gint64 instant);

/* The arguments of order_judge() as SQL. The stored span's ends are NULL when it is not known. */
typedef struct {
    const char *earliest, *latest, *deleted, *doubted, *found, *live, *agrees;
    const char *stored_earliest, *stored_latest, *stored_doubted;
} SqlVersions;

/* And its results. `stale` is any verdict but VERDICT_CURRENT. */
typedef struct {
    const char *older, *stale, *earliest, *latest, *doubted;
} SqlVerdict;

/* In SQL that PostgreSQL, BigQuery and ClickHouse read alike. `texts` owns the results. */
SqlVerdict order_judge_in_sql(const Judging *judging, const SqlVersions *row, GPtrArray *texts);
