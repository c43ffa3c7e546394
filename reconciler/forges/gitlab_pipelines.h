/* What GitLab tells of pipelines and their jobs.
 *
 * A pipeline is {"id", "project", "commit", "ref", "external", "changed"}. An external one was made to hold
 * statuses that were posted to the API; any other was made by GitLab's own CI. */
#pragma once

#include "reconciler/forges/session.h"

/* As forge_watch_gates(). */
gboolean gitlab_watch_pipelines(const ForgeSession *session, const GPtrArray *requests, json_t **seen,
                                GError **error);

/* The pipelines of this project that can decide on the merge of `status->request`, and that `status` is
 * about. Returns an array. */
json_t *gitlab_gates(const ForgeSession *session, const CommitStatus *status, GError **error);

/* The jobs and statuses in all of a commit's pipelines, by id, without those that were replaced:
 * {"name", "pipeline", "ref", "state", "description", "is_ci"}. One is CI if it is not Weir's and has a say
 * in its pipeline's result. */
json_t *gitlab_jobs(const ForgeSession *session, const char *commit, GError **error);

/* Whether anything but Weir is meant to judge a commit for the branch. */
gboolean gitlab_expects_ci(const ForgeSession *session, const char *commit, const char *branch,
                           gboolean *expects, GError **error);
