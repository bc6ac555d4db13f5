{{- if .Values.migration.enabled }}
# It runs before the release's other objects exist, so it may use none of them.
apiVersion: batch/v1
kind: Job
metadata: {{- include "dueprocess.roleMetadata" (list . "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "dueprocess.roleSelector" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "dueprocess.pod" (list . .Values.defaults) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "dueprocess.container" . | nindent 10 }}
          args: [migrate]
          env: {{- include "dueprocess.storeVariables" . | nindent 12 }}
          resources: {{- toYaml .Values.migration.resources | nindent 12 }}
          volumeMounts: {{- include "dueprocess.volumeMounts" . | nindent 12 }}
      volumes: {{- include "dueprocess.volumes" . | nindent 8 }}
{{- end }}
