apiVersion: v2
name: plumbline
description: Reports the faults that a Kubernetes control plane keeps quiet about
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [monitoring, prometheus, garbage-collection, finalizers, upgrade]
icon: data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M7.5 0h1v8H11l-3 8-3-8h2.5z'/%3E%3C/svg%3E
