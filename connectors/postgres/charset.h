/* Text from a database that is not in UTF-8. The server would convert it, but fails the whole statement, or
 * stops its log for good, at one character that has no UTF-8 form. So rows are fetched as they are stored and
 * converted here, where such a character rejects only its row. */
#pragma once

#include "core/pg/client.h"
#include "core/schema/batch.h"

typedef struct Charset Charset;

/* That of the connection's database; NULL for UTF-8. The functions below take NULL, and then change nothing.
 */
const Charset *charset_of(const Pg *pg);
/* The same, but NULL too if all that it can store has a UTF-8 form. A read leaves those to the server. */
const Charset *charset_with_gaps(const Pg *pg);

/* For g_free(). Bytes that have no UTF-8 form give "". */
char *charset_decode_name(const Charset *charset, const char *name);

/* A sink that converts the cells of each batch, which is in ENCODING_TEXT, and passes it on. A cell that
 * cannot be converted stays as it is, and is its row's fault. `decoding` outlives the sink. */
typedef struct {
    const Charset *charset;
    BatchSink next;
} Decoding;

BatchSink charset_sink(Decoding *decoding);
