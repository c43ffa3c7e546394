/* What was last said to the forge, so that it hears only of changes. */
#pragma once

#include "streams/store/store.h"

/* One replica speaks to the forge at a time. All that follows runs on the session that holds its lock, and so
 * fails once the lock is lost. */
typedef struct PreviewsLock PreviewsLock;

/* Sets *lock to NULL when another replica has it. */
gboolean previews_try_lock(Store *store, PreviewsLock **lock, GError **error);
void previews_unlock(PreviewsLock *lock);
gboolean previews_check_lock(PreviewsLock *lock, GError **error);

/* What became of the branch's head. */
typedef struct {
    char *commit; /* NULL before the first fetch */
    gboolean is_applied;
    gint64 problems;
    char *held_id;  /* of the plan that waits for approval, or NULL */
    char *reported; /* as last given to previews_save_reported(), or NULL */
} HeadOutcome;

gboolean previews_load_head(PreviewsLock *lock, HeadOutcome *head, GError **error);
void head_outcome_clear(HeadOutcome *head);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HeadOutcome, head_outcome_clear)
gboolean previews_save_reported(PreviewsLock *lock, const char *reported, GError **error);

/* What one pull request shows. Its members are zero for one that has had no preview. */
typedef struct {
    const char *basis;    /* everything that its plan was made from */
    gint64 comment;       /* the forge's id, or 0 */
    const char *digest;   /* of the comment */
    const char *statuses; /* a line for each */
} StoredPreview;

typedef struct {
    char *branch_head;  /* "" before the first fetch */
    char *facts_digest; /* changes whenever a plan could, other than by a commit */
    json_t *by_number;  /* for stored_preview() */
} StoredPreviews;

/* Forgets the pull requests whose numbers are not in the array `open`. */
gboolean previews_load(PreviewsLock *lock, const json_t *open, StoredPreviews *previews, GError **error);
void stored_previews_clear(StoredPreviews *previews);
/* Borrowed from `previews`. */
StoredPreview stored_preview(const StoredPreviews *previews, gint64 number);
gboolean preview_save(PreviewsLock *lock, gint64 number, const StoredPreview *preview, GError **error);
/* The request is then out of date, for every replica, until its statuses have been set again. */
gboolean preview_forget_statuses(PreviewsLock *lock, gint64 number, GError **error);
