/* weir serve --once. */
#pragma once

#include <signal.h>

#include "api/controller.h"
#include "streams/queue/workers.h"

/* Applies the branch and runs every entity once. Returns the exit status. Any of `stop` ends it early. */
int serve_once(const Controller *controller, const WorkerOptions *options, gboolean takes_over,
               const sigset_t *stop, GError **error);
