/* An adapter writes one kind of destination. It is a const table of functions, named in registry.c.
 *
 * A run attaches to one table, begins a load, writes batches and finishes. Each write stores its checkpoint
 * with its rows, so that after a crash the destination itself says where to go on. After any error the
 * writer is good only for detaching. A NULL checkpoint leaves the stored one. */
#pragma once

#include "core/host.h"
#include "core/schema/batch.h"
#include "core/schema/modes.h"
#include "core/setting.h"

typedef struct Adapter Adapter;

/* A table can have one writer of each lane at a time. Each lane has its own checkpoint and fence. */
typedef enum { LANE_READS, LANE_EVENTS } Lane;

/* Everything in it outlives the writer. */
typedef struct {
    const char *schema, *table;
    const char *stream_id, *entity;
    Lane lane;
    gint64 fence; /* a writer with a lower one is stopped, and can commit nothing more */
    const Mode *mode;
    gboolean may_create;
    guint lanes;                /* connections that a large load may use at once */
    GStrv layout_columns;       /* to partition or cluster by */
    const char *partition_span; /* hour, day, month or year, of the first of those; NULL for no partitions */
    gboolean
        requires_filter; /* queries must name the partitions that they read, where that can be demanded */
    gboolean scans_every_partition; /* a merge does not first look for the partitions that hold its keys */
} Target;

/* What the destination holds for a target. Borrowed from the writer. */
typedef struct {
    const json_t *checkpoint; /* NULL when there is none, or the table was dropped, emptied or restored */
    const Schema *fields;     /* every source field that the table has a column for */
    gboolean empty;
    gboolean can_resume; /* what an unfinished load had written is all still there */
} Stored;

typedef struct {
    gint64 written, deleted, rejected;
    gint64 table_rows; /* after finish(); an estimate for a large table */
    /* Optional: told of each rejected row. The reason holds no values. */
    void (*on_reject)(gpointer context, const Batch *batch, guint row, const char *reason);
    gpointer context;
} Tally;

/* A driver's own structs start with these. */
typedef struct {
    const Adapter *adapter;
} Destination;

typedef struct {
    const Adapter *adapter;
    Stored stored;
} Writer;

struct Adapter {
    const char *name;
    const char *description;
    const Setting *settings;
    const char *default_schema;
    gsize longest_name;
    gboolean fills_optimistically; /* it takes a load that `fills` */

    /* As for a connector's source. It may have writers of several tables, which are called one at a time. */
    Destination *(*open)(const json_t *config, const char *database, const Host *host, GError **error);
    void (*close)(Destination *destination);
    /* Optional, for one that takes ENCODING_PG_BINARY: the major version of PostgreSQL that it is. */
    int (*pg_binary_major)(const Destination *destination);

    Writer *(*attach)(Destination *destination, const Target *target, GError **error);
    void (*detach)(Writer *writer);
    /* Makes the table fit `columns`. `load` outlives the writer; for events it is all FALSE. */
    gboolean (*begin)(Writer *writer, const Load *load, Schema *columns, const json_t *checkpoint,
                      GError **error);
    /* A row that the destination cannot hold is kept among its rejects, and the others land. It may take the
     * batch's rows. */
    gboolean (*write)(Writer *writer, Batch *batch, const json_t *checkpoint, Tally *tally, GError **error);
    /* Optional, for an adapter that may hold batches of a read back: stores them, and their checkpoint. */
    gboolean (*flush)(Writer *writer, Tally *tally, GError **error);
    /* Publishes what was staged and removes what is missing, all at once. */
    gboolean (*finish)(Writer *writer, const json_t *checkpoint, Tally *tally, GError **error);
    /* In place of finish(), for a keyed table and a load that `compares`: discards the stage, and gives how
     * the table's live rows differ from it, as {"missing", "extra", "different", "rows"}. The first three are
     * counts. `rows` has the first `most` in a fixed order of keys, as {"kind", "key", "state"}: the name of
     * its count, an array of strings, and a digest that changes when the staged row or the stored one does.
     */
    json_t *(*compare)(Writer *writer, const json_t *checkpoint, guint most, GError **error);
    /* Some of the keys whose rows are in doubt, as an array of arrays of strings. */
    json_t *(*doubts)(Writer *writer, GError **error);

    /* {table: rows} for those of an array of tables that exist, in one query. Above 1 GiB it may estimate. */
    json_t *(*count)(Destination *destination, const char *schema, const json_t *tables, GError **error);
    /* Their rejected rows, newest first: {"table", "record", "reason", "lastSeenAt"}, all text. */
    json_t *(*rejects)(Destination *destination, const char *schema, const json_t *tables, gint64 offset,
                       gint64 limit, GError **error);
    /* Optional. For those of the tables that exist, an array of {"column", "expectedType", "liveType"}, the
     * last being null for a column that is missing. */
    json_t *(*columns)(Destination *destination, const char *schema, const json_t *tables, GError **error);
    /* Discards the checkpoint, if it is still that stream's. Rows stay. Needs no `mode`. */
    gboolean (*forget)(Destination *destination, const Target *target, GError **error);
};

void destination_close(Destination *destination);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Destination, destination_close)
void writer_detach(Writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writer, writer_detach)

const Adapter *adapter_find(const char *name);
/* NULL-terminated. */
const Adapter *const *adapter_list(void);
