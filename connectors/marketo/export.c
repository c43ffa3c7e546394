#include "connectors/marketo/export.h"

#include <string.h>

#include "core/error.h"

#define JOB "/bulk/v1/leads/export/{{job}}"

enum { PART_BYTES = 4 << 20, LONGEST_RECORD = 16 << 20, LONGEST_WAIT_HOURS = 12 };
static const RequestSpec ENQUEUE = {.method = METHOD_POST, .path = JOB "/enqueue.json"};
static const RequestSpec STATUS = {.path = JOB "/status.json"}, DOWNLOAD = {.path = JOB "/file.json"};

Export *export_resume(HttpSource *source, const json_t *position)
{
    Export export = {
        .source = source,
        .id = g_strdup(json_text(position, "id")),
        .size = json_int(position, "size"),
        .used = json_int(position, "used"),
        .span = {.earliest = json_int(position, "earliest"), .latest = json_int(position, "latest")},
        .buffer = g_string_new(NULL),
        .fields = g_array_new(FALSE, FALSE, sizeof(CsvField)),
        .checksum = g_strdup(json_text(position, "checksum")),
        .hashed = json_int(position, "hashed")};
    gsize length = 0;
    g_autofree guchar *saved = position ? g_base64_decode(json_text(position, "hash"), &length) : NULL;
    crypto_hash_sha256_init(&export.hash);
    if (saved && length == sizeof export.hash)
        memcpy(&export.hash, saved, length);
    return g_memdup2(&export, sizeof export);
}

json_t *export_position(const Export *export)
{
    g_autofree char *hash = g_base64_encode((const guchar *)&export->hash, sizeof export->hash);
    return json_pack("{ss ss* ss sI sI sI sI sI}", "id", export->id, "checksum", export->checksum, "hash",
                     hash, "hashed", (json_int_t) export->hashed, "size", (json_int_t) export->size, "used",
                     (json_int_t) export->used, "earliest", (json_int_t) export->span.earliest, "latest",
                     (json_int_t) export->span.latest);
}

void export_free(Export *export)
{
    g_free(export->id);
    g_free(export->checksum);
    g_string_free(export->buffer, TRUE);
    g_array_unref(export->fields);
    g_free(export);
}

static Reply *call_job(const Export *export, HttpCall call, GError **error)
{
    g_autoptr(json_t) values = json_pack("{ss*}", "job", export->id);
    call.scope = &(Scope){.outer = &export->source->scope, .values = values};
    return http_call(export->source, &call, error);
}

static gboolean take_file(Export *export, const Reply *reply, GError **error)
{
    g_autofree char *size = slice_to_text(slice_find(reply->root, "result.0.fileSize"));
    export->checksum = slice_to_text(slice_find(reply->root, "result.0.fileChecksum"));
    export->span.latest = reply->span.latest;
    return (size && g_ascii_string_to_signed(size, 10, 0, G_MAXINT64, &export->size, NULL)) ||
           fail_as(error, ERROR_TRANSIENT, "the finished export has no `fileSize`");
}

static gboolean wait_for_file(Export *export, GError **error)
{
    const Host *host = export->source->host;
    const char *seconds = json_text(export->source->plain_values, "config.export_poll_seconds");
    gint64 end = g_get_monotonic_time() + LONGEST_WAIT_HOURS * G_TIME_SPAN_HOUR;
    while (g_get_monotonic_time() < end) {
        host_report(host, "waiting for an export");
        gboolean slept = host_sleep(host, (gint64)(g_ascii_strtod(seconds, NULL) * G_USEC_PER_SEC), error);
        host_report(host, NULL);
        g_autoptr(Reply) reply = slept ? call_job(export, (HttpCall){.request = &STATUS}, error) : NULL;
        if (!reply)
            return FALSE;
        g_autofree char *status = slice_to_text(slice_find(reply->root, "result.0.status"));
        if (g_strcmp0(status, "Completed") == 0)
            return take_file(export, reply, error);
        if (g_strcmp0(status, "Queued") != 0 && g_strcmp0(status, "Processing") != 0)
            return fail_as(error, ERROR_TRANSIENT, "the export failed or was cancelled in Marketo");
    }
    return fail_as(error, ERROR_TRANSIENT, "the export is not ready after %d hours", LONGEST_WAIT_HOURS);
}

Export *export_run(HttpSource *source, const RequestSpec *create, const json_t *definition, GError **error)
{
    g_autoptr(Export) export = export_resume(source, NULL);
    g_autoptr(Reply) created = call_job(export, (HttpCall){.request = create, .json = definition}, error);
    if (!created)
        return NULL;
    export->span = created->span;
    if (!(export->id = slice_to_text(slice_find(created->root, "result.0.exportId"))))
        return fail_null(error, ERROR_TRANSIENT, "the new export has no `exportId`");
    g_autoptr(Reply) queued = call_job(export, (HttpCall){.request = &ENQUEUE, .only_once = TRUE}, error);
    return queued && wait_for_file(export, error) ? g_steal_pointer(&export) : NULL;
}

static gint64 downloaded(const Export *export)
{
    return export->used + (gint64)(export->buffer->len - export->skipped);
}

static gboolean is_next_part(const Export *export, const HttpReply *http)
{
    gint64 from = downloaded(export), length = (gint64)http->body->len;
    g_autofree char *range =
        g_strdup_printf("bytes %" G_GINT64_FORMAT "-%" G_GINT64_FORMAT "/%" G_GINT64_FORMAT, from,
                        from + length - 1, export->size);
    if (http->status != 206)
        return from == 0 && length == export->size;
    return length > 0 && from + length <= export->size &&
           g_strcmp0(http_header(http, "content-range"), range) == 0;
}

/* A resumed download starts at a record, which may be before the end of what has been hashed. */
static gboolean check_part(Export *export, const GString *part, GError **error)
{
    gint64 known = export->hashed - downloaded(export), fresh = (gint64)part->len - known;
    if (fresh <= 0)
        return TRUE;
    crypto_hash_sha256_update(&export->hash, (const guchar *)part->str + known, fresh);
    export->hashed += fresh;
    if (export->hashed < export->size || !export->checksum)
        return TRUE;
    guchar digest[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof digest + 1];
    crypto_hash_sha256_final(&export->hash, digest);
    g_autofree char *found =
        g_strconcat("sha256:", sodium_bin2hex(hex, sizeof hex, digest, sizeof digest), NULL);
    return g_ascii_strcasecmp(found, export->checksum) == 0 ||
           fail_as(error, ERROR_LOST_PLACE, "the export's file does not match its checksum");
}

gboolean export_download(Export *export, GError **error)
{
    g_string_erase(export->buffer, 0, (gssize) export->skipped);
    export->skipped = 0;
    if (export->buffer->len > LONGEST_RECORD)
        return fail_as(error, ERROR_TRANSIENT, "a record of the export is over %d MiB", LONGEST_RECORD >> 20);
    gint64 from = downloaded(export), to = MIN(from + PART_BYTES, export->size) - 1;
    /* A range counts the bytes as they are sent, so they must not be compressed. */
    g_autoptr(json_t) headers =
        json_pack("{so ss}", "Range", json_sprintf("bytes=%" G_GINT64_FORMAT "-%" G_GINT64_FORMAT, from, to),
                  "Accept-Encoding", "identity");
    HttpCall call = {.request = &DOWNLOAD, .headers = headers, .ignores_body = TRUE, .may_be_missing = TRUE};
    g_autoptr(Reply) reply = call_job(export, call, error);
    if (!reply)
        return FALSE;
    if (reply->missing)
        return fail_as(error, ERROR_LOST_PLACE, "Marketo no longer has the export's file");
    if (!is_next_part(export, reply->http))
        return fail_as(error, ERROR_TRANSIENT, "the reply is not the part of the export that was asked for");
    if (!check_part(export, reply->http->body, error))
        return FALSE;
    g_string_append_len(export->buffer, reply->http->body->str, (gssize)reply->http->body->len);
    return TRUE;
}

gboolean export_next_record(Export *export, gboolean *found, GError **error)
{
    g_autoptr(GError) fault = NULL;
    gssize taken =
        csv_read_record(export->buffer->str + export->skipped, export->buffer->len - export->skipped,
                        downloaded(export) == export->size, export->fields, &fault);
    if (taken < 0)
        return fail_as(error, ERROR_TRANSIENT, "the export is not valid CSV: %s", fault->message);
    export->skipped += taken;
    export->used += taken;
    *found = taken > 0;
    return TRUE;
}
