{{- $name := include "plumbline.name" . }}
{{- $intake := include "plumbline.hasIntake" . }}
{{- range $suffix := include "plumbline.deployments" . | fromJsonArray }}
{{- with $ }}
{{- $selector := include "plumbline.deploymentSelector" (list . $suffix) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plumbline.metadata" (dict "root" . "suffix" $suffix) | nindent 2 }}
spec:
  replicas: {{ ternary .Values.replicas 1 (empty $suffix) }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- /* No uid: the image names one, and OpenShift assigns its own. */}}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: plumbline
          {{- with .Values.image }}
          image: {{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - watch
            - --listen=[::]:{{ include "plumbline.port" . }}
            - --config=/etc/plumbline/config/config.yaml
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if $intake }}
            - --intake-listen=[::]:{{ include "plumbline.intakePort" . }}
            - --tls-cert-file=/etc/plumbline/tls/tls.crt
            - --tls-key-file=/etc/plumbline/tls/tls.key
            {{- end }}
            {{- if .Values.intake.audit.enabled }}
            - --audit-token-file=/etc/plumbline/audit/token
            {{- end }}
            {{- if .Values.intake.admission.enabled }}
            - --admission
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ include "plumbline.port" . }}
            {{- if $intake }}
            - name: intake
              containerPort: {{ include "plumbline.intakePort" . }}
            {{- end }}
          {{- /* A restart forgets incidents and storms, so the liveness probe is patient. */}}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/plumbline/config
              readOnly: true
            {{- if $intake }}
            - name: tls
              mountPath: /etc/plumbline/tls
              readOnly: true
            {{- end }}
            {{- if .Values.intake.audit.enabled }}
            - name: audit
              mountPath: /etc/plumbline/audit
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if $intake }}
        - name: tls
          secret:
            secretName: {{ include "plumbline.tlsSecret" (list . $suffix) }}
        {{- end }}
        {{- if .Values.intake.audit.enabled }}
        - name: audit
          secret:
            secretName: {{ .Values.intake.audit.tokenSecret | quote }}
        {{- end }}
      nodeSelector:
        {{- merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "plumbline.selector" . | nindent 14 }}
      {{- end }}
      {{- range $key, $value := pick .Values "affinity" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
