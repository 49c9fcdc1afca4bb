# No Pod Security labels: an overlay's `namespace:` renames this object, and would put them on a
# namespace that others share.
apiVersion: v1
kind: Namespace
metadata:
  name: plumbline
