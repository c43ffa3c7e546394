/* Puts the versioned rows of a batch in an order that a destination can apply a set at a time. */
#pragma once

#include "core/schema/batch.h"

/* Lists of row numbers (GArrays of guint), to be applied one after another. No list holds a key twice, and a
 * key's versions come oldest first.
 *
 * With `collapse`, a row that a later whole row of its key supersedes is left out. If their order is not
 * certain and they differ, the later one gets `doubted`. */
GPtrArray *batch_rounds(Batch *batch, GStrv key, gboolean collapse);
/* Every row as it came, in one list. */
GPtrArray *batch_one_round(const Batch *batch);

/* For rows that are certain to be in order, when some have absent cells: leaves only the last row of each
 * key, and fills its absent cells from the earlier ones. Each would otherwise take a round of its own. */
void batch_fold(Batch *batch, GStrv key);
