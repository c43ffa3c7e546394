/* MySQL sorts JSON, geometry and TEXT values along with their rows, and fails with error 1038 on a row that
 * is too large for its sort buffer. A large buffer would cost the source that much memory for every large
 * sort, so a read gets one only once it has failed for want of it. */
#pragma once

#include "connectors/mysql/session.h"

/* Gives the session the buffer that reads of `subject`, a table's name or a query's text, have needed. */
gboolean maria_fit_sort_buffer(Maria *db, const char *subject, GError **error);
/* Notes that `subject` needs more. FALSE when there is no more to give. */
gboolean maria_grow_sort_buffer(const char *subject);
