/* The names that entities and fields get in a destination. */
#pragma once

#include "core/schema/schema.h"

#define COLUMN_SYNCED_AT "_weir_synced_at"
#define COLUMN_DELETED_AT "_weir_deleted_at"
#define COLUMN_VERSION "_weir_version"
#define COLUMN_SNAPSHOT "_weir_snapshot"
#define RESERVED_PREFIX "_weir_"

typedef struct {
    gsize longest;               /* in bytes */
    const char *const *reserved; /* column names that the destination keeps for itself */
} NameRules;

/* `name` itself if it fits, else its start and a hash of the whole. */
char *name_fit(const char *name, gsize longest);
/* `name` with a hash of `identity`, for when it is taken. */
char *name_distinct(const char *name, const char *identity, gsize longest);

/* <table>_latest. Where that is taken, `identity` makes it another name; else it is NULL. */
char *name_for_latest(const char *table, const char *identity, gsize longest);

/* `activities:EmailThread` is email_thread_activities; `sales.orders` is sales_orders, or just orders when
 * sales is `default_schema`. `prefix` and `default_schema` may be NULL. */
char *name_for_table(const char *entity, const char *default_schema, const char *prefix, gsize longest);

/* Adds a column name to `names`, an object keyed by field, for each field of `schema` that has none. Names
 * given earlier never change. */
void names_assign(json_t *names, const Schema *schema, const NameRules *rules);
