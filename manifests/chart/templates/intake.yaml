{{/* Takes the root and a Deployment's suffix. OpenShift issues a certificate for each Service. */}}
{{- define "plumbline.tlsSecret" -}}
{{- $tls := (first .).Values.intake.tls -}}
{{- if eq $tls.source "secret" -}}
{{ $tls.secretName }}
{{- else -}}
{{ include "plumbline.name" (first .) }}-intake{{ if eq $tls.source "openshift" }}{{ last . }}{{ end }}
{{- end -}}
{{- end }}

{{- if include "plumbline.hasIntake" . }}
{{- $name := print (include "plumbline.name" .) "-intake" }}
{{- $metadata := include "plumbline.metadata" (dict "root" . "suffix" "-intake") }}
{{- $deployments := include "plumbline.deployments" . | fromJsonArray }}
{{- $tls := .Values.intake.tls }}
{{- $hosts := list }}

{{- range $deployments }}
{{- $hosts = append $hosts (printf "%s%s.%s.svc" $name . $.Release.Namespace) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plumbline.metadata" (dict "root" $ "suffix" (print "-intake" .)) | nindent 2 }}
  {{- if eq $tls.source "openshift" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "plumbline.tlsSecret" (list $ .) }}
  {{- end }}
spec:
  selector:
    {{- include "plumbline.deploymentSelector" (list $ .) | nindent 4 }}
  ports:
    - name: intake
      port: {{ include "plumbline.intakeServicePort" $ }}
      targetPort: intake
{{- end }}

{{- $hosts = concat $hosts $tls.extraDNSNames }}
{{- $caBundle := ternary (b64enc $tls.caBundle) "" (eq $tls.source "secret") }}

{{- if eq $tls.source "helm" }}
{{- /* The certificate is kept for as long as the names it was made for stay the same. */}}
{{- $names := concat $hosts $tls.extraIPs | join "," }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $data := $existing.data }}
{{- if ne $names (dig "metadata" "annotations" "plumbline/names" "" $existing) }}
{{- $ca := genCA (print $name "-ca") 3650 }}
{{- $certificate := genSignedCert "plumbline" $tls.extraIPs $hosts 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- $metadata | nindent 2 }}
  annotations:
    plumbline/names: {{ quote $names }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if eq $tls.source "cert-manager" }}
{{- if not $tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- $metadata | nindent 2 }}
spec:
  secretName: {{ $name }}
  commonName: plumbline
  dnsNames: {{ toJson $hosts }}
  {{- with $tls.extraIPs }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  issuerRef: {{ $tls.issuerRef | default (dict "name" $name) | toJson }}
{{- end }}

{{- if .Values.intake.admission.enabled }}
{{- /* An older server would drop matchConditions and call the webhook for every delete. */}}
{{- include "plumbline.requireVersion" (list . "intake.admission" "1.28") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "plumbline.metadata" (dict "root" . "clusterScoped" true) | nindent 2 }}
  annotations:
    {{- /* Or AKS edits the webhooks, and hides kube-system from them. */}}
    admissions.enforcer/disabled: "true"
  {{- if eq $tls.source "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- else if eq $tls.source "openshift" }}
    service.beta.openshift.io/inject-cabundle: "true"
  {{- end }}
webhooks:
  {{- range $deployments }}
  - name: {{ $name }}{{ . }}.{{ $.Release.Namespace }}.svc
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: {{ $name }}{{ . }}
        namespace: {{ $.Release.Namespace | quote }}
        port: {{ include "plumbline.intakeServicePort" $ }}
        path: /intake/admission
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      {{- include "plumbline.forceDelete.resources" true | nindent 6 }}
    matchConditions:
      {{- /* Not a namespaceSelector: where AKS has edited that field, an upgrade would conflict. */}}
      {{- with $.Values.namespaces }}
      - name: in-a-watched-namespace
        expression: {{ printf "request.namespace in %s" (toJson .) | quote }}
      {{- end }}
      {{- include "plumbline.forceDelete.conditions" $ | nindent 6 }}
      - name: not-a-dry-run
        expression: "!(has(request.dryRun) && request.dryRun)"
  {{- end }}
{{- end }}
{{- end }}
