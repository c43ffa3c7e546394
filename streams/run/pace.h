/* Keeps a stream within its daily budget, where the destination bills for its work.
 *
 * The stream has a balance in state. It fills at the budget's rate, up to an hour's worth, and what the
 * destination bills is taken from it afterwards. Before a commit, a job asks, and waits until the debt that
 * it then finds is paid off. Later debts do not count for it, so busy events cannot keep a poll waiting for
 * ever.
 *
 * For example, the budget is $4 a day and a commit costs $0.125. Two commits go at once, which leaves a debt.
 * From then on there is one every 45 minutes, with all that has come meanwhile.
 *
 * A first load and a run that a person asked for neither wait nor are charged. Events do not wait while a
 * read waits for them. They do wait, whatever the budget, for a read that they have overtaken. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/streams.h"

/* Whether the stream's destination bills. If not, its events need not ask. `live` is resolved. */
gboolean pace_applies(const LiveStream *live);

/* These ask for the job in hand. `behind` is how many microseconds its work has waited already. */
gboolean pace_ask(Links *links, const LiveStream *live, gint64 behind, gboolean *waits, GError **error);
/* Once the source keeps over `live.log_limit` for it, a follower waits for an hour at most. */
gboolean pace_ask_for_log(Links *links, const LiveStream *live, gint64 behind, gboolean *waits,
                          GError **error);
/* A job that must wait is back in the queue, and should return at once. Its outcome is then ignored. */
gboolean pace_ask_or_put_back(Links *links, const LiveStream *live, gint64 behind, gboolean *waits,
                              GError **error);
/* The same for a read. */
gboolean pace_ask_for_read(Links *links, gboolean *waits, GError **error);
/* For a read to call, at least once a second, for as long as it waits for the stream's events or log. */
gboolean pace_hurry_events(Links *links, GError **error);
