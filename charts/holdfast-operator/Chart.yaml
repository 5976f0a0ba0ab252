apiVersion: v2
name: holdfast-operator
description: Runs Holdfast, chat and live data over WebSockets, from IMCluster resources.
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
home: https://github.com/holdfast-im/holdfast
