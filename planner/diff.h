/* Comparing fields by what they mean for a resolved flow, not by how they are written. */
#pragma once

#include "planner/stages.h"

gboolean flow_field_differs(const Field *field, const ResolvedFlow *before, const ResolvedFlow *after);
/* A new reference to what a layout's field comes to: its own value, the flow's, or the source's. */
json_t *mapping_value(const Field *field, const ResolvedFlow *resolved, const Mapping *mapping);
/* For one of QUERY_FIELDS, in an entity that a step keeps. */
gboolean query_field_differs(const Field *field, const Step *step, const Mapping *old, const Mapping *new);
