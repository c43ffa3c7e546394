/* One entity's records on their way into rows, whether they were listed, fetched or came in events. */
#pragma once

#include "connectors/http/rows.h"
#include "connectors/http/source.h"

typedef struct {
    HttpSource *source;
    const EntitySpec *spec;
    GStrv key;
    gboolean keyed_by_delivery;
    Rows *rows;
    json_t *fetched; /* keys fetched lately, which need not be fetched again */
    /* Where the records being added come from, for the manifest's `add`. */
    const Slice *item;
    const char *variant;
} Records;

Records records_start(HttpSource *source, const EntitySpec *spec, const ReadRequest *request);
void records_clear(Records *records);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Records, records_clear)

/* `parent` may be NULL. */
void records_add(Records *records, const Slice *record, const RowVersion *version, const Slice *parent);
/* `key` is an array with a string for each field of the entity's key. */
void records_add_deleted(Records *records, const json_t *key, RowVersion version);
/* Adds the record as it is now, or a deleted row. */
gboolean records_fetch(Records *records, const json_t *key, guint ordinal, GError **error);

/* The catalog's view of an entity. `plain` holds the settings that are not secret. */
Entity *entity_from_spec(const EntitySpec *spec, const Scope *plain);
