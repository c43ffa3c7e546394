{{- $trial := .Values.trial.enabled }}
{{- $files := include "weir.files" . | trim }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicas) }}
  replicas: {{ .Values.replicas }}
  {{- else if not .Values.autoscaling.enabled }}
  replicas: {{ ternary 1 2 $trial }}
  {{- end }}
  strategy:
    {{- if $trial }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.podLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      automountServiceAccountToken: {{ (.Values.serviceAccount).mountToken | default false }}
      {{- with include "weir.serviceAccountName" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      # A Service named weir-… would otherwise set WEIR_… variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.shutdown.graceSeconds }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $name := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $name }}
      {{ $name }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "weir.selector" . | nindent 14 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.extraInitContainers }}
      initContainers:
        {{- include "weir.extraContainers" . | trim | nindent 8 }}
      {{- end }}
      containers:
        - name: weir
          image: {{ include "weir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            {{- include "weir.env" . | trim | nindent 12 }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - { name: http, containerPort: {{ .Values.containerPort }} }
          # The port opens after migrations and, in a trial, the embedded database's recovery.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          # Requests still arrive until every proxy has heard that the pod is leaving.
          lifecycle:
            preStop:
              exec: { command: [sleep, {{ .Values.shutdown.pauseSeconds | quote }}] }
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ .Values.resources | default dict | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/weir }
            - { name: tmp, mountPath: /tmp }
            {{- if $files }}
            # A whole folder, as a subPath would not follow changes to a Secret.
            - { name: files, mountPath: /etc/weir, readOnly: true }
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- include "weir.extraContainers" . | trim | nindent 8 }}
        {{- end }}
      volumes:
        - name: data
          {{- if $trial }}
          persistentVolumeClaim: { claimName: {{ .Values.trial.existingClaim | default (include "weir.name" .) | quote }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - { name: tmp, emptyDir: {} }
        {{- if $files }}
        - name: files
          projected:
            defaultMode: 288  # 0440
            sources:
              {{- $files | nindent 14 }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
