/* What is left to do once an entity, or a whole stream, is no longer wanted. Tables always stay. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"

/* Discards one entity's checkpoint. */
gboolean run_forget(Links *links, Job *job, GError **error);
gboolean run_teardown(Links *links, Job *job, GError **error);
