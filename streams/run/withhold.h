/* Keeps an excluded column from arriving under a new name.
 *
 * A rename looks like one column going and another coming. So each entity with `exclude_columns` remembers
 * its source's columns. While an excluded one of those is gone, the memory stands still, and every column
 * that is not in it is excluded too.
 *
 * For example, the source has id and card, and `card` is excluded. It is renamed to pan, and later note is
 * added. Both are withheld. Once the flow excludes `pan` in place of `card`, nothing that it names is gone,
 * and note arrives. */
#pragma once

#include "streams/store/streams.h"

/* Adds the columns to withhold to those that the mapping excludes. `row` is the entity's in its LiveStream.
 * No I/O. */
void withhold_columns(Mapping *mapping, const Entity *entity, const json_t *row);
/* The same for a freshly described entity. It also keeps the memory, and the stream's health. */
gboolean withhold_and_note(Store *store, const LiveStream *live, Mapping *mapping, const Entity *entity,
                           GError **error);
