/* An open connection to a provider that a manifest describes, and the requests made through it. */
#pragma once

#include "connectors/connector.h"
#include "connectors/http/manifest.h"
#include "connectors/http/template.h"
#include "core/http/token.h"

typedef struct {
    Source source;
    const Manifest *manifest;
    const Host *host;
    HttpClient *client;
    char *base_url, *token_url;
    gint64 spacing;
    AccessToken token;
    gboolean token_is_borrowed; /* another flow got it, perhaps long ago */
    gboolean set_up;
    json_t *own_headers; /* a hook's, by name, sent as they are with every request; or NULL */
    json_t *plain_values, *secret_values;
    Redactor *redactor; /* of every secret that the provider may have been sent */
    Scope plain;        /* settings that are not secret: all that may reach a row or an error */
    Scope scope;        /* those, the secret ones, the token and what setup found: for requests */
    Slicer *slicer;     /* for events */
    GPtrArray *event_types;
} HttpSource;

/* The manifest's settings, secret or not, with their defaults, as values of a Scope. */
json_t *config_values(const Manifest *manifest, const json_t *config, gboolean secret);
/* Whether the connector ever calls its provider. */
gboolean manifest_makes_requests(const Manifest *manifest);

HttpSource *http_source_open(const Connector *connector, const Manifest *manifest, const json_t *config,
                             const Host *host, GError **error);
void http_source_free(HttpSource *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpSource, http_source_free)

/* Gets an access token, if the manifest uses one and the last is gone or about to expire. */
gboolean http_source_authorize(HttpSource *source, GError **error);
