{{- if .Values.forceDeletePolicy.enabled }}
{{- include "plumbline.requireVersion" (list . "forceDeletePolicy" "1.30") }}
{{- $metadata := include "plumbline.metadata" (dict "root" . "suffix" "-force-delete" "clusterScoped" true) }}
{{- $automation := prepend (dig "automation" list .Values.config) "system:*" }}
{{- /* Pod collection forces deletes by design. The second name is its user where controllers share one. */}}
{{- $exempt := concat (list "system:serviceaccount:kube-system:pod-garbage-collector" "system:kube-controller-manager" "system:admin") .Values.forceDeletePolicy.exemptUsers }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      {{- include "plumbline.forceDelete.namespaces" . | nindent 6 }}
    resourceRules:
      {{- include "plumbline.forceDelete.resources" .Values.forceDeletePolicy.evictions | nindent 6 }}
  matchConditions:
    {{- include "plumbline.forceDelete.conditions" . | nindent 4 }}
  validations:
    - expression: |-
        !{{ include "plumbline.forceDelete.userMatches" $automation }}
        || {{ include "plumbline.forceDelete.userMatches" $exempt }}
      reason: Forbidden
      message: >-
        Automation must not delete a running pod with grace period 0: its processes may outlive it.
        Use a grace period of 1.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ include "plumbline.name" . }}-force-delete
  validationActions: [{{ .Values.forceDeletePolicy.action }}, Audit]
{{- end }}
