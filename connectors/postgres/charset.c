#include "connectors/postgres/charset.h"

#include <string.h>

struct Charset {
    const char *name, *iconv_name;
    gboolean has_gaps;
};

/* Every character set that a database can have and a client can read. SQL_ASCII stores any bytes, and says
 * nothing of what they mean. */
static const Charset CHARSETS[] = {
    {"SQL_ASCII", NULL, TRUE},
    {"EUC_CN", "GB2312", TRUE},
    {"EUC_JIS_2004", "EUC-JISX0213", TRUE},
    {"EUC_JP", "EUC-JP-MS", TRUE},
    {"EUC_KR", "EUC-KR", TRUE},
    {"EUC_TW", "EUC-TW", TRUE},
    {"ISO_8859_5", "ISO-8859-5", FALSE},
    {"ISO_8859_6", "ISO-8859-6", TRUE},
    {"ISO_8859_7", "ISO-8859-7", TRUE},
    {"ISO_8859_8", "ISO-8859-8", TRUE},
    {"KOI8R", "KOI8-R", FALSE},
    {"KOI8U", "KOI8-U", FALSE},
    {"LATIN1", "LATIN1", FALSE},
    {"LATIN2", "LATIN2", FALSE},
    {"LATIN3", "LATIN3", TRUE},
    {"LATIN4", "LATIN4", FALSE},
    {"LATIN5", "LATIN5", FALSE},
    {"LATIN6", "LATIN6", FALSE},
    {"LATIN7", "LATIN7", FALSE},
    {"LATIN8", "LATIN8", FALSE},
    {"LATIN9", "LATIN-9", FALSE},
    {"LATIN10", "LATIN10", FALSE},
    {"WIN866", "CP866", FALSE},
    {"WIN874", "CP874", TRUE},
    {"WIN1250", "CP1250", TRUE},
    {"WIN1251", "CP1251", TRUE},
    {"WIN1252", "CP1252", TRUE},
    {"WIN1253", "CP1253", TRUE},
    {"WIN1254", "CP1254", TRUE},
    {"WIN1255", "CP1255", TRUE},
    {"WIN1256", "CP1256", FALSE},
    {"WIN1257", "CP1257", TRUE},
    {"WIN1258", "CP1258", TRUE},
};

/* The characters that PostgreSQL converts otherwise than iconv does. */
static const struct {
    const char *charset, *stored, *text;
} EXCEPTIONS[] = {{"EUC_JIS_2004", "\xa1\xb1", "\u203e"}, {"EUC_JIS_2004", "\xa1\xef", "\u00a5"}};

const Charset *charset_of(const Pg *pg)
{
    for (guint i = 0; i < G_N_ELEMENTS(CHARSETS); i++)
        if (g_str_equal(CHARSETS[i].name, pg_encoding(pg)))
            return &CHARSETS[i];
    return NULL;
}

const Charset *charset_with_gaps(const Pg *pg)
{
    const Charset *charset = charset_of(pg);
    return charset && charset->has_gaps ? charset : NULL;
}

typedef struct {
    const Charset *charset;
    int encoding; /* libpq's number for it */
    GIConv iconv;
    GString *text; /* the last value that was converted */
} Converter;

static Converter converter_for(const Charset *charset)
{
    return (Converter){charset, pg_char_to_encoding(charset->name),
                       charset->iconv_name ? g_iconv_open("UTF-8", charset->iconv_name) : NULL,
                       g_string_new(NULL)};
}

static void converter_clear(Converter *converter)
{
    if (converter->iconv)
        g_iconv_close(converter->iconv);
    g_string_free(converter->text, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Converter, converter_clear)

/* One at a time, as the server does: given more, iconv would join a letter and its accent into one. */
static gboolean convert_character(const Converter *converter, const char *bytes, gsize length)
{
    for (guint i = 0; length == 2 && i < G_N_ELEMENTS(EXCEPTIONS); i++)
        if (memcmp(bytes, EXCEPTIONS[i].stored, length) == 0 &&
            g_str_equal(converter->charset->name, EXCEPTIONS[i].charset))
            return g_string_append(converter->text, EXCEPTIONS[i].text) != NULL;
    char converted[16], *in = (char *)bytes, *out = converted;
    gsize room = sizeof converted;
    gboolean ok = g_iconv(converter->iconv, &in, &length, &out, &room) != (gsize)-1;
    g_iconv(converter->iconv, NULL, NULL, &out, &room);
    g_string_append_len(converter->text, converted, out - converted);
    return ok;
}

static gboolean convert(const Converter *converter, const char *bytes, gsize length)
{
    g_string_truncate(converter->text, 0);
    if (!converter->iconv)
        return g_utf8_validate_len(bytes, length, NULL) &&
               g_string_append_len(converter->text, bytes, (gssize)length);
    for (gsize at = 0, size; at < length; at += size) {
        size = MIN((gsize)PQmblen(bytes + at, converter->encoding), length - at);
        if ((guchar)bytes[at] < 0x80)
            g_string_append_c(converter->text, bytes[at]);
        else if (!convert_character(converter, bytes + at, size))
            return FALSE;
    }
    return TRUE;
}

char *charset_decode_name(const Charset *charset, const char *name)
{
    if (!charset)
        return g_strdup(name);
    g_auto(Converter) converter = converter_for(charset);
    return g_strdup(convert(&converter, name, strlen(name)) ? converter.text->str : "");
}

static gboolean is_ascii(const char *bytes, gint32 length)
{
    char all = 0;
    for (gint32 i = 0; i < length; i++)
        all |= bytes[i];
    return (all & 0x80) == 0;
}

static void decode_batch(const Charset *charset, Batch *batch)
{
    g_auto(Converter) converter = converter_for(charset);
    guint width = schema_width(batch->schema);
    for (gsize i = 0; i < (gsize)batch->rows * width; i++) {
        const Column *column = schema_column(batch->schema, i % width);
        Cell *cell = &batch->cells[i];
        if (column->type == TYPE_BYTES || is_ascii(batch_value(batch, *cell), cell->length))
            continue;
        if (convert(&converter, batch_value(batch, *cell), cell->length))
            *cell = batch_store(batch, converter.text->str, converter.text->len);
        else
            batch_set_fault_at(
                batch, i / width,
                g_strdup_printf("its column %s has bytes that have no UTF-8 form in the source's"
                                " character set, %s",
                                column->name, charset->name));
    }
}

static gboolean decode_and_emit(gpointer context, Batch *batch, GError **error)
{
    const Decoding *decoding = context;
    decode_batch(decoding->charset, batch);
    return decoding->next.emit(decoding->next.context, batch, error);
}

BatchSink charset_sink(Decoding *decoding)
{
    return decoding->charset ? (BatchSink){decode_and_emit, decoding} : decoding->next;
}
