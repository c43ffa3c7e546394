/* GitHub's merge queue, which waits for required checks on commits of its own. */
#pragma once

#include "reconciler/forges/session.h"

/* Fills in the `queue` of each PullRequest into `base`. */
gboolean github_read_queue(const ForgeSession *session, const char *base, const GPtrArray *requests,
                           GError **error);
