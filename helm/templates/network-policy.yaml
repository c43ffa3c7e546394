{{- $policy := .Values.networkPolicy }}
{{- $closesLinkLocal := include "weir.closesLinkLocal" . }}
{{- $egress := list }}
{{- if $policy.enabled }}{{ $egress = $policy.egress }}{{ end }}
{{- /* An empty rule allows anything. */}}
{{- if and $closesLinkLocal (not $egress) }}{{ $egress = list dict }}{{ end }}
{{- if or $policy.enabled $egress }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
  policyTypes:
    {{- if $policy.enabled }}
    - Ingress
    {{- end }}
    {{- if $egress }}
    - Egress
    {{- end }}
  {{- if $policy.enabled }}
  ingress:
    - from: {{ toJson $policy.from }}
      ports: [{ port: {{ .Values.containerPort }}, protocol: TCP }]
  {{- end }}
  {{- if $egress }}
  egress:
    # To any address, since NodeLocal DNSCache and GKE's Cloud DNS answer at link-local ones.
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range $egress }}
    - {{ if $closesLinkLocal }}{{ include "weir.withoutLinkLocal" . }}{{ else }}{{ toJson . }}{{ end }}
    {{- end }}
    {{- range $policy.linkLocalEgress }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
