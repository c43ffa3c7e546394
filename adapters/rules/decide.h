/* From what a flow asks to the plan that a driver is given. No driver includes this. */
#pragma once

#include "adapters/rules/plan.h"
#include "core/schema/modes.h"

/* `load` is NULL for events and fetched rows. The plan borrows from `mode` and `load`. */
WritePlan plan_decide(const Mode *mode, const Load *load, const TableState *table, const Support *support);
/* Completes the plan of a read that has given all its rows. Returns Judging's new `swept_until`, or 0. */
gint64 plan_cover(WritePlan *plan, Coverage coverage);
/* Fails if the driver cannot carry the plan out, or if it would harm the rows of the table called `name`. */
gboolean plan_check(const WritePlan *plan, const TableState *table, const Support *support, const char *name,
                    GError **error);
