# Made from manifests/chart by scripts/generate. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plumbline-force-delete
  labels:
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
  matchConditions:
    - name: grace-period-is-zero
      expression: >-
        request.operation == 'DELETE'
        ? has(request.options.gracePeriodSeconds) && request.options.gracePeriodSeconds == 0
        : has(object.deleteOptions) && has(object.deleteOptions.gracePeriodSeconds)
        && object.deleteOptions.gracePeriodSeconds == 0
    - name: not-by-a-node
      expression: "!(has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups)"
    - name: pod-may-be-running
      expression: >-
        request.operation != 'DELETE' || (has(oldObject.spec.nodeName)
        && !(oldObject.status.phase in ['Succeeded', 'Failed'])
        && !(has(oldObject.metadata.annotations) && 'kubernetes.io/config.mirror' in oldObject.metadata.annotations))
    - name: pod-had-a-grace-period
      expression: >-
        request.operation != 'DELETE' || (has(oldObject.metadata.deletionGracePeriodSeconds)
        ? oldObject.metadata.deletionGracePeriodSeconds != 0
        : oldObject.spec.terminationGracePeriodSeconds != 0)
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
        (request.userInfo.username == 'system:admin' || !request.userInfo.username.matches("^(system:.*|eks:.*|aksService|.*\\.gserviceaccount\\.com)$"))
        || request.userInfo.username.matches("^(system:serviceaccount:kube-system:pod-garbage-collector|system:kube-controller-manager)$")
      reason: Forbidden
      message: >-
        Automation must not delete a running pod with grace period 0: its processes may outlive it.
        Leave the grace period unset.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plumbline-force-delete
  labels:
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: plumbline-force-delete
  validationActions: [Warn, Audit]
