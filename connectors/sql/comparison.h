/* Finds the comparison that a placeholder takes part in, such as `o.changed_at > {{last_sync_value}} - 5`. */
#pragma once

#include "connectors/sql/scan.h"

/* Indexes of tokens, both inclusive. */
typedef struct {
    guint first, last;
} TokenRange;

typedef struct {
    TokenRange whole;
    guint sign;         /* <, <=, =, >=, > or BETWEEN */
    TokenRange operand; /* the side without the placeholder */
    gboolean above;     /* it keeps the rows whose operand is above the placeholder */
    gboolean below;
    gboolean negated; /* it stands under a NOT */
} SqlComparison;

/* The innermost one around the token at `index`. FALSE when there is none. */
gboolean sql_find_comparison(const SqlToken *tokens, guint index, SqlComparison *comparison);
