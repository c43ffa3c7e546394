/* libmongoc with Weir's errors. A command's error never quotes the server's words, which may hold values. */
#pragma once

#include <mongoc/mongoc.h>

#include "adapters/target.h"
#include "core/address.h"
#include "core/error.h"
#include "core/host.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(bson_t, bson_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mongoc_collection_t, mongoc_collection_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mongoc_cursor_t, mongoc_cursor_destroy)

enum { MONGO_PATIENCE = 1800 }; /* seconds for one request, which may copy or index a whole collection */
enum { CODE_INVALID_DOCUMENT = 121, CODE_DUPLICATE_KEY = 11000 };

/* For a write that must survive a failover. */
#define DURABLY "'writeConcern': {'w': 'majority'}"

typedef struct {
    Destination base;
    mongoc_client_t *client;
    mongoc_database_t *database;
    const Host *host;
} Mongo;

/* Before any other use of libmongoc. It may be called again, from any thread. */
extern const AddressRule MONGO_ADDRESS_RULE;

void mongo_start_library(void);
/* `database` may be NULL, for the URL's. */
gboolean mongo_open(Destination *destination, const json_t *config, const char *database, const Host *host,
                    GError **error);
void mongo_close(Destination *destination);
gboolean mongo_fail(const bson_error_t *cause, GError **error);

/* Formats are JSON with ' for ". %S is a string, %F a reference to the field of that name, %d a gint64,
 * %T a date in milliseconds, and %s JSON as it is. */
void mongo_append(GString *json, const char *format, ...);
char *mongo_format(const char *format, ...);
bson_t *mongo_document(const char *format, ...);

gboolean mongo_command(const Mongo *mongo, const bson_t *command, GError **error);
/* The same, and gives the reply, and the server's code for a failure or 0. */
bson_t *mongo_attempt(const Mongo *mongo, const bson_t *command, gint64 *refusal, GError **error);
bson_t *mongo_ask(const Mongo *mongo, GError **error, const char *format, ...);
gboolean mongo_run(const Mongo *mongo, GError **error, const char *format, ...);

/* The document is only lent. Returning FALSE stops with the error. */
typedef gboolean (*Visit)(gpointer context, const bson_t *document, GError **error);
gboolean mongo_find(const Mongo *mongo, const char *collection, const bson_t *filter, Visit visit,
                    gpointer context, GError **error);
/* `stages` are a pipeline without its brackets. */
gboolean mongo_aggregate(const Mongo *mongo, const char *collection, const char *stages, Visit visit,
                         gpointer context, GError **error);
/* A pipeline's first result; an empty document when it has none. */
bson_t *mongo_first(const Mongo *mongo, const char *collection, GError **error, const char *format, ...);
/* What listCollections says of it; an empty document when there is none. */
bson_t *mongo_describe(const Mongo *mongo, const char *collection, GError **error);
/* -1 on failure. A large collection's count is the server's running one, which a crash may leave off. */
gint64 mongo_count(const Mongo *mongo, const char *collection, GError **error);
gboolean mongo_drop(const Mongo *mongo, const char *collection, GError **error);
gboolean mongo_rename(const Mongo *mongo, const char *from, const char *to, GError **error);

/* Members by dotted path, borrowed. One that is missing gives BSON_TYPE_EOD, NULL, 0 or FALSE. */
bson_value_t member_value(const bson_t *document, const char *path);
const char *member_text(const bson_t *document, const char *path);
/* Also a date's milliseconds, and a boolean. */
gint64 member_int(const bson_t *document, const char *path);
gboolean member_document(const bson_t *document, const char *path, bson_t *member);

/* {_id: id} */
bson_t *mongo_with_id(bson_value_t id);

/* An unordered bulk write. */
typedef struct {
    mongoc_bulk_operation_t *operation;
    bson_t *unchecked, *upserting; /* options of its writes */
    guint count;
    bson_error_t failure;
} Bulk;

Bulk *bulk_new(const Mongo *mongo, const char *collection);
void bulk_free(Bulk *bulk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bulk, bulk_free)
void bulk_insert(Bulk *bulk, const bson_t *document);
void bulk_upsert(Bulk *bulk, const bson_t *filter, const bson_t *document);
void bulk_update(Bulk *bulk, const bson_t *filter, const bson_t *change, gboolean upsert);
void bulk_delete(Bulk *bulk, const bson_t *filter);

/* A write that failed through a fault of its own document. */
typedef struct {
    guint index;
    gboolean repeats;   /* a value of a unique index */
    gboolean id_taken;  /* not told once a reply holds thousands of errors */
    const char *reason; /* static */
} Refusal;

/* NULL for a server's code that says nothing of the document, such as a failover. */
const char *refusal_reason(gint64 code);
/* Fails if there is any. */
gboolean refusals_check(const GArray *refusals, GError **error);

/* An array of Refusal. Fails when a filter finds no document. */
GArray *bulk_send(Bulk *bulk, GError **error);
/* For writes of which none may be refused. */
gboolean bulk_send_all(Bulk *bulk, GError **error);
