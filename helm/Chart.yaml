apiVersion: v2
name: weir
description: A GitOps controller for data syncs
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
