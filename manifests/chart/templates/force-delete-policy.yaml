{{- if .Values.forceDeletePolicy.enabled }}
{{- include "plumbline.requireVersion" (list . "forceDeletePolicy" "1.30") }}
{{- $metadata := include "plumbline.metadata" (dict "root" . "suffix" "-force-delete" "clusterScoped" true) }}
{{- /* Who is automation, as Plumbline itself judges it. */}}
{{- $byDefault := list "system:*" "eks:*" "aksService" "*.gserviceaccount.com" }}
{{- $configured := dig "automation" list .Values.config | default list }}
{{- /* Pod collection forces deletes by design. The second name is its user where controllers share one. */}}
{{- $exempt := concat (list "system:serviceaccount:kube-system:pod-garbage-collector" "system:kube-controller-manager") (dig "people" list .Values.config | default list) .Values.forceDeletePolicy.exemptUsers }}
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
    {{- /* A virtual kubelet sends its last delete under a service account. The policy cannot see the node. */}}
    - name: not-a-virtual-kubelets-last-delete
      expression: >-
        request.operation != 'DELETE' || !has(oldObject.metadata.deletionTimestamp) || !(
        (has(oldObject.status.containerStatuses)
        && oldObject.status.containerStatuses.all(c, has(c.state.terminated))
        && (!has(oldObject.status.initContainerStatuses)
        || oldObject.status.initContainerStatuses.all(c, has(c.state.terminated))))
        || (has(oldObject.spec.tolerations)
        && oldObject.spec.tolerations.exists(t, has(t.key) && t.key == 'virtual-kubelet.io/provider'))
        || (has(oldObject.spec.nodeSelector) && 'type' in oldObject.spec.nodeSelector
        && oldObject.spec.nodeSelector['type'] in ['virtual-kubelet', 'kwok']))
  validations:
    - expression: |-
        (request.userInfo.username == 'system:admin' || !{{ include "plumbline.forceDelete.userMatches" $byDefault }})
        {{- with $configured }}
        && !{{ include "plumbline.forceDelete.userMatches" . }}
        {{- end }}
        || {{ include "plumbline.forceDelete.userMatches" $exempt }}
      reason: Forbidden
      message: >-
        Automation must not delete a running pod with grace period 0: its processes may outlive it.
        Leave the grace period unset.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ include "plumbline.name" . }}-force-delete
  validationActions: [{{ .Values.forceDeletePolicy.action }}, Audit]
{{- end }}
