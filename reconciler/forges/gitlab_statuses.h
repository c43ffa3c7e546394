/* Chooses the pipelines that a status goes into. */
#pragma once

#include "reconciler/forges/session.h"

gboolean gitlab_set_status(const ForgeSession *session, const CommitStatus *status, GError **error);
