{{- if .Values.alerts.enabled }}
{{- $own := printf "{namespace=%q, job=%q}" .Release.Namespace (include "weir.name" .) }}
{{- $reason := printf "weir_stream_reason{namespace=%q, job=%q" .Release.Namespace (include "weir.name" .) }}
{{- $stale := int .Values.alerts.staleSeconds }}
{{- $stream := "{{ $labels.stream }}" }}
{{- /* Every replica reports the same figures, so each rule takes their maximum and fires once. */}}
{{- $all := "max by (namespace, job)" }}
{{- $each := "max by (namespace, job, stream)" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: weir
      rules:
        - alert: WeirDown
          expr: absent(weir_revision_behind{{ $own }})
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: No replica of Weir reports. Look at its pods and at the state database.
        - alert: WeirStreamFailing
          expr: {{ $each }} (weir_stream_failing{{ $own }}) == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Stream {{ $stream }} is not delivering. Run `weir sync status {{ $stream }}`.
        # Age alone would fire for every daily or manual stream.
        - alert: WeirStreamStale
          expr: |
            {{ $each }} (
              weir_stream_last_success_age_seconds{{ $own }} > {{ $stale }}
              and weir_stream_oldest_read_age_seconds{{ $own }} > {{ $stale }}
              unless weir_stream_paused{{ $own }} == 1 unless weir_stream_failing{{ $own }} == 1)
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Stream {{ $stream }} is overdue. Run `weir sync status {{ $stream }}`.
        - alert: WeirRevisionStuck
          expr: {{ $all }} (weir_revision_behind{{ $own }} == 1 or weir_problems{{ $own }} > 0 or weir_held_steps{{ $own }} > 0)
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: The branch is not fetched, has problems or waits for approval. Run `weir status`.
        - alert: WeirBacklogGrowing
          expr: |
            {{ $each }} (
              weir_inbox_oldest_age_seconds{{ $own }} > {{ int .Values.alerts.backlogSeconds }}
              and delta(weir_inbox_backlog{{ $own }}[10m]) >= 0
              unless weir_stream_paused{{ $own }} == 1)
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Events of {{ $stream }} are waiting and not going down. Run `weir sync status {{ $stream }}`.
        - alert: WeirEventsSetAside
          expr: {{ $each }} ({{ $reason }}, kind="set-aside"})
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Events of {{ $stream }} could not be applied. Run `weir webhook events {{ $stream }}`.
        - alert: WeirLogRetained
          expr: {{ $each }} (weir_log_retained_bytes{{ $own }}) > {{ int64 .Values.alerts.retainedMebibytes }} * 1024 * 1024
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: The source of {{ $stream }} keeps WAL for it, and its disk may fill. Resume, mend or remove the stream.
        - alert: WeirRowsRejected
          expr: {{ $each }} ({{ $reason }}, kind="rejects"})
          labels: { severity: warning }
          annotations:
            summary: The destination of {{ $stream }} could not hold some rows. They are in its table _weir_rejects.
        # The kinds that are left out have alerts of their own.
        - alert: WeirStreamNeedsAttention
          expr: {{ $each }} ({{ $reason }}, health="attention", kind!~"rejects|set-aside|held"})
          for: 15m
          labels: { severity: info }
          annotations:
            summary: Someone should look at stream {{ $stream }}. Run `weir sync status {{ $stream }}`.
{{- end }}
