{{- $name := include "plumbline.name" . }}
{{- $intake := include "plumbline.hasIntake" . }}
{{- $persistent := include "plumbline.isPersistent" . }}
{{- /* No uid: the image names one, and OpenShift assigns its own. */}}
{{- $podSecurity := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- with include "plumbline.fsGroup" . }}
{{- $_ := set $podSecurity "fsGroup" (int64 .) }}
{{- end }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- $spread := .Values.topologySpreadConstraints }}
{{- if and (not $spread) (gt (int .Values.replicas) 1) }}
{{- $spread = list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway") }}
{{- end }}
{{- include "plumbline.checkExtras" . }}
{{- range $index, $suffix := include "plumbline.deployments" . | fromJsonArray }}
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
    {{- if $persistent }}
    {{- /* The new process would be refused the folder for as long as the old one has it. */}}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) .Values.podLabels .Values.commonLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* An emptyDir would keep the cluster autoscaler from removing the node. */}}
        {{- merge (deepCopy .Values.podAnnotations) (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "state") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "plumbline.serviceAccount" . | quote }}
      enableServiceLinks: false
      securityContext:
        {{- include "plumbline.overridden" (list $podSecurity .Values.podSecurityContext) | nindent 8 }}
      containers:
        - name: plumbline
          {{- with .Values.image }}
          image: {{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - watch
            {{- if .Values.page.exposed }}
            - --listen=[::]:{{ include "plumbline.port" . }}
            {{- else }}
            {{- /* [::] is each of the pod's addresses, of either family. The page keeps localhost. */}}
            - --listen=127.0.0.1:{{ include "plumbline.port" . }}
            - --metrics-listen=[::]:{{ include "plumbline.port" . }}
            {{- range include "plumbline.allowedHosts" . | fromJsonArray }}
            - --allow-host={{ . }}
            {{- end }}
            {{- end }}
            - --config=/etc/plumbline/config/config.yaml
            - --state-dir=/var/lib/plumbline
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
          env:
            - name: PLUMBLINE_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ include "plumbline.port" . }}
            {{- if $intake }}
            - name: intake
              containerPort: {{ include "plumbline.intakePort" . }}
            {{- end }}
          {{- /* A restart lists the whole cluster again, so the liveness probe is patient. */}}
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
            {{- include "plumbline.overridden" (list $security .Values.securityContext) | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/plumbline/config
              readOnly: true
            - name: state
              mountPath: /var/lib/plumbline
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
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        - name: state
          {{- if $persistent }}
          persistentVolumeClaim:
            claimName: {{ include "plumbline.claim" (list . $index) | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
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
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      nodeSelector:
        {{- merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- with $spread }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $everyReplica := dict "labelSelector" (dict "matchLabels" (include "plumbline.selector" $ | fromYaml)) }}
        - {{ include "plumbline.overridden" (list $everyReplica .) | indent 10 | trim }}
        {{- end }}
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
