/* The latest records that a pager has had, by which shifts.h tells whether two pages meet.
 *
 * An anchor is a record, unchanged, before which nothing is left to read. A page that holds one has skipped
 * nothing. A known key would not do. In a list A B C D that is ordered by change, editing A after the first
 * page gives B C D A. A page that begins with A may have skipped C and D, and only A's new text shows that.
 *
 * The records of a page with no anchor are passed on, but are not anchors yet, as there may be a gap before
 * them. They are `unconfirmed` until a look back has closed it. */
#pragma once

#include "core/json.h"
#include "core/slicer.h"

/* Hashes of records, oldest first. */
typedef struct {
    GArray *keys;        /* of those passed on */
    GArray *anchors;     /* of their texts */
    GArray *unconfirmed; /* of the furthest page's texts */
    guint most;          /* in each of those */
    gboolean forgot;     /* some keys, so a repeat can no longer be told from a new record */
} SeenRecords;

/* `saved` is from seen_save(), or NULL. */
SeenRecords seen_load(const json_t *saved);
json_t *seen_save(const SeenRecords *seen);
void seen_clear(SeenRecords *seen);

/* In these, `records` holds a page's Slices, and `key` names the fields that tell them apart, or is NULL. */

/* 0 for a NULL record. */
guint64 record_key_hash(const Slice *record, GStrv key);
/* The index of the page's first anchor; -1 if it has none. */
int seen_find_anchor(const SeenRecords *seen, const GPtrArray *records);
/* Makes the page's records anchors, or with `unconfirmed` keeps them for seen_confirm(). */
void seen_add(SeenRecords *seen, const GPtrArray *records, gboolean unconfirmed);
void seen_confirm(SeenRecords *seen);
/* Removes the records that were passed on before, and remembers the others. With no key, equal records may
 * be different ones, and are removed only if the page `overlaps` others. */
void seen_drop_repeats(SeenRecords *seen, GPtrArray *records, GStrv key, gboolean overlaps);
