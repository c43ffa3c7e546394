/* A table's record in the ledger, _weir_tables, and its rules, whichever destination keeps it. They do no
 * I/O.
 *
 * A driver loads the record under its own kind of lock, changes its members, and stores what record_commit()
 * gives. */
#pragma once

#include "adapters/rules/order.h"
#include "adapters/target.h"
#include "core/host.h"
#include "core/members.h"
#include "core/schema/naming.h"

/* A driver's own record starts with this. */
typedef struct {
    char *stream_id, *entity; /* who writes the table */
    char *identity;           /* changes when the table is dropped, emptied or restored */
    json_t *owner, *last_use; /* see owner.h */
    gint64 fences[LANE_COUNT];
    json_t *checkpoints[LANE_COUNT];
    gboolean keeps_history;
    json_t *key;           /* that the rows are under, where the table itself does not say */
    json_t *names;         /* {field: column} */
    json_t *field_list;    /* `fields`, as they are stored */
    gint64 column_changes; /* counts changes to the table's columns, which is how the other lane learns of
                              them */
    gint64 staged_rows, last_snapshot;
    gint64 first_load_from, swept_until; /* see Judging */

    Schema *fields;
    const Member *own; /* the driver's further members */
    json_t *stored;    /* as the destination has it */
} Record;

/* What a step changes in the record. */
typedef struct {
    Lane lane;
    json_t *checkpoint; /* NULL leaves the stored one */
    gboolean keeps_history;
    gint64 first_load_from, swept_until; /* or 0 */
    gint64 written_at;                   /* by a read, as for use_after_write(); or 0 */
} Advance;

/* Takes `stored`, which is an empty object for a table with no record. */
void record_load(Record *record, json_t *stored);
void record_clear(Record *record);
/* Makes the members what is stored with `changes`, or with none if that is NULL. */
void record_amend(Record *record, json_t *changes);
/* The keys that have changed, which from now on count as stored. The two lanes run at once, so a driver that
 * does not lock the whole record must store only these. */
json_t *record_commit(Record *record);

/* "read" or "event", which start the stored names of a lane's keys. */
const char *lane_name(Lane lane);
/* The name of a table of Weir's own that belongs to `table`. */
char *companion_name(const char *table, const char *role);
/* The column of a field; NULL if it has none. */
const char *record_column(const Record *record, const char *field);

gboolean record_is_ours(const Record *record, const Target *target);
/* Before attaching: fails if another stream still writes the table, if owner.h refuses the claim, or if a
 * later worker has it. */
gboolean record_check_claim(const Record *record, const Target *target, const Host *host,
                            const char *identity, Filling filling, GError **error);
/* Takes the table, and discards what the record says of rows that are no longer there. Returns whether the
 * driver must discard the versions of rows too, as they were another stream's. */
gboolean record_claim(Record *record, const Target *target, const char *identity, gboolean empty);
/* Before each write: fails if the table has been taken over, dropped or replaced since. */
gboolean record_check_held(const Record *record, const Target *target, const char *identity, GError **error);
/* Gives every column of `schema` a name and a field. */
void record_grow(Record *record, const Schema *schema, const NameRules *rules);
/* Takes `fields`. */
void record_set_fields(Record *record, Schema *fields);
void record_advance(Record *record, const Advance *advance);
Judging record_judging(const Record *record, const WritePlan *plan, gboolean settles_doubts);
/* Forgets the stream, if the table is still its and no other copy of the state has claimed it, and says so.
 * The owner and the column names stay, for a later stream to find.
 */
gboolean record_release(Record *record, const Target *target);

/* Adds `next` to an advance that is held back. That owns its checkpoint, which any thread may then use. */
void advance_hold(Advance *held, const Advance *next);
void advance_clear(Advance *held);

/* A typo in a flow must not overwrite a table of someone else's. This is for FILLING_FOREIGN. `remedy` lets a
 * takeover have it. Returns FALSE. */
gboolean fail_foreign_table(const Target *target, const char *remedy, GError **error);
/* For a missing table that the flow may not create. Returns FALSE. */
gboolean fail_missing_table(const Target *target, GError **error);
