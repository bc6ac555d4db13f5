apiVersion: v2
name: dueprocess
description: Watches deployed AI agents and catches the runs that reach the right result the wrong way.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
