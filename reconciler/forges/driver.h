/* What differs between the forges in the calls that they all have, as data. */
#pragma once

#include <glib.h>

/* The `per_page` or `limit` that the routes of lists ask for. */
enum { FORGE_PAGE_SIZE = 100 };

typedef struct {
    const char *method;
    const char *path;  /* under the API's address, with {project}, {number} and {subject} to fill in */
    const char *right; /* what the token needs for it, in the forge's words */
} ForgeRoute;

/* Names in the forge's JSON. In a reply, a dot leads into an object. */
typedef struct {
    const char *account_name, *comment_author;
    const char *pull_number, *pull_head, *pull_branch, *pull_base, *pull_url;
    const char *pull_source_project, *pull_target_project;
    const char *new_pull_branch, *new_pull_base, *new_pull_body;
    const char *status_context;
} ForgeFields;

typedef struct {
    const char *kind, *title;
    const char *api_path;                 /* under the web address */
    char *(*hosted_api)(const char *url); /* optional: the API's address where it has a host of its own */
    gboolean nested_projects;             /* a project's path has any depth, and is one part of a route */
    const char *git_user;                 /* goes with the token as password */
    const char *pull_refs;                /* the folder that holds <number>/head */
    const ForgeFields *fields;

    /* Lists give the oldest first. {subject} is the base branch, the comment's id or the commit. */
    ForgeRoute account, list_pulls, open_pull, list_comments, add_comment, edit_comment, set_status;

    gsize comment_bytes;
    glong description_characters;
    const char *failure_state;
    const char *repeated_status; /* optional: words of a refusal which means that the status is already so */
} ForgeDriver;

extern const ForgeDriver github_driver, gitlab_driver, gitea_driver;
extern const ForgeFields github_fields;
