#include "reconciler/forges/driver.h"

static const ForgeFields fields = {
    .account_name = "username",
    .comment_author = "author.username",
    .pull_number = "iid",
    .pull_head = "sha",
    .pull_branch = "source_branch",
    .pull_base = "target_branch",
    .pull_url = "web_url",
    .pull_source_project = "source_project_id",
    .pull_target_project = "target_project_id",
    .new_pull_branch = "source_branch",
    .new_pull_base = "target_branch",
    .new_pull_body = "description",
    .status_context = "name",
};

#define API "the scope api and the Developer role"
#define MERGE_REQUESTS "/projects/{project}/merge_requests"
#define OLDEST_FIRST "order_by=created_at&sort=asc&per_page=100"

const ForgeDriver gitlab_driver = {
    .kind = "gitlab",
    .title = "GitLab",
    .api_path = "/api/v4",
    .nested_projects = TRUE,
    .git_user = "oauth2",
    .pull_refs = "refs/merge-requests",
    .fields = &fields,
    .account = {"GET", "/user", API},
    .list_pulls = {"GET", MERGE_REQUESTS "?state=opened&target_branch={subject}&" OLDEST_FIRST, API},
    .open_pull = {"POST", MERGE_REQUESTS, API},
    .list_comments = {"GET", MERGE_REQUESTS "/{number}/notes?" OLDEST_FIRST, API},
    .add_comment = {"POST", MERGE_REQUESTS "/{number}/notes", API},
    .edit_comment = {"PUT", MERGE_REQUESTS "/{number}/notes/{subject}", API},
    .set_status = {"POST", "/projects/{project}/statuses/{subject}",
                   "the scope api and a role that may merge into the commit's branch"},
    .comment_bytes = 1000000,
    .description_characters = 255,
    .failure_state = "failed",
    .repeated_status = "Cannot transition status",
};
