apiVersion: v1
items:
- metadata: &meta {name: a, namespace: shop, uid: a}
- metadata:
    <<: *meta
    uid: !!str 2
kind: PodList
---
{
  apiVersion: "v1",
  items: [{
    apiVersion: "v1",
    kind: "Secret",
    metadata: {name: "a"},
  }, {
  }],
  kind: "List",
}
