/* The statements that carry out a plan. */
#pragma once

#include "adapters/rules/order.h"
#include "adapters/sql/table.h"

/* Puts the rows into the table. The caller has left only the newest of those that the plan's `repeats_by`
 * joins, unless they are `in_sequence`. */
gboolean sql_apply(SqlTable *table, SqlRows rows, GError **error);
/* The same with no comparing, for rows that have no versions, are no snapshot, and each have a key that is
 * not stored. */
gboolean sql_insert(SqlTable *table, const SqlRows *rows, GError **error);
/* The verdict on a row of sql_compared() that also has _weir_since, _weir_until and _weir_was_doubted: its
 * key's span. */
SqlVerdict sql_verdict(const SqlTable *table, Judging judging);

/* A condition on `t`: the read could have brought it. It leaves out the rows before its window. */
const char *sql_in_window(const SqlTable *table, const char *window_from);
/* A condition on `t`: if the read did not bring it, it is missing. */
const char *sql_is_removable(const SqlTable *table);
/* The statement that deals with the rows `t` for which `missing` holds. */
const char *sql_removal(const SqlTable *table, const char *missing);
/* The one that erases a column's values in those that `condition` holds for. */
const char *sql_clearing(const SqlTable *table, const char *column, const char *condition);
