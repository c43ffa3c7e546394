/* What the controller measures, read from state so that every replica gives the same figures. */
#pragma once

#include "streams/store/store.h"

typedef struct {
    const char *name, *help;
    GStrv labels;
    GPtrArray *samples; /* each a GStrv: its value for each label, and then the metric's own */
} Metric;

/* An array of Metric. `health` is from health_of_all(). */
GPtrArray *metrics_load(Store *store, const json_t *health, GError **error);
