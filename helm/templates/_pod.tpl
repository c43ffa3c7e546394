{{/* Empty for the namespace's default. */}}
{{- define "weir.serviceAccountName" -}}
{{- if .Values.serviceAccountName }}{{ .Values.serviceAccountName }}
{{- else if (.Values.serviceAccount).create }}{{ include "weir.name" . }}
{{- end }}
{{- end }}

{{- define "weir.podLabels" -}}
{{- $labels := merge (include "weir.labels" . | fromYaml) .Values.podLabels }}
{{- /* AKS gives the identity that a service account names only to pods with this label. */}}
{{- if hasKey ((.Values.serviceAccount).annotations | default dict) "azure.workload.identity/client-id" }}
{{- $labels = merge $labels (dict "azure.workload.identity/use" "true") }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* A list of the user's containers. One with no securityContext gets what the `restricted` level asks for. */}}
{{- define "weir.extraContainers" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
{{- range . }}
- {{ set (deepCopy .) "securityContext" (.securityContext | default $restricted) | toJson }}
{{- end }}
{{- end }}
