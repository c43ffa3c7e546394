{{/* Link-local ranges, and the other addresses at which AWS, Google Cloud and Azure serve a machine's credentials. */}}
{{- define "weir.linkLocalRanges" -}}
[169.254.0.0/16, 168.63.129.16/32, "fe80::/10", "fd00:ec2::/32", "fd20:ce::/32"]
{{- end }}

{{/* Not empty when the policy must keep programs from those. */}}
{{- define "weir.closesLinkLocal" -}}
{{ if and .Values.allowExecConnectors (not .Values.networkPolicy.allowLinkLocal) }}true{{ end }}
{{- end }}

{{/*
A range as its family and the bits of its prefix, of which the first 32 are enough here: 128.0.0.0/2 is "v4:10".
One range holds another when the other's text starts with its own.
*/}}
{{- define "weir.prefixOf" -}}
{{- $address := splitList "/" . | first }}
{{- $bits := "" }}
{{- if contains ":" $address }}v6:
{{- range splitList "::" $address | first | splitList ":" }}{{ $bits = printf "%s%016b" $bits (printf "0x0%s" . | int) }}{{ end }}
{{- else }}v4:
{{- range splitList "." $address }}{{ $bits = printf "%s%08b" $bits (atoi .) }}{{ end }}
{{- end }}
{{- print $bits (repeat 32 "0") | trunc (splitList "/" . | last | atoi) }}
{{- end }}

{{/*
An egress rule, less those ranges. A policy can only allow, so they must be cut out of every rule that would take them
in. A rule that names such a range itself, or a part of one, is meant to open it, and stays as it is.
*/}}
{{- define "weir.withoutLinkLocal" -}}
{{- /* Some network plugins, such as Cilium, match no pod by its address. */}}
{{- $anywhere := `[{ipBlock: {cidr: 0.0.0.0/0}}, {ipBlock: {cidr: "::/0"}}, {namespaceSelector: {}}]` | fromYamlArray }}
{{- $rule := deepCopy . }}
{{- $_ := set $rule "to" ($rule.to | default $anywhere) }}
{{- range $peer := $rule.to }}
{{- with $block := $peer.ipBlock }}
{{- $allowed := include "weir.prefixOf" $block.cidr }}
{{- range $range := include "weir.linkLocalRanges" . | fromYamlArray }}
{{- $closed := include "weir.prefixOf" $range }}
{{- if and (hasPrefix $allowed $closed) (ne $allowed $closed) }}
{{- $_ := set $block "except" (append ($block.except | default list) $range | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $rule }}
{{- end }}
