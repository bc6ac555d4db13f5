{{- with .Values.policies.files }}
{{- if $.Values.policies.existingConfigMap }}
{{- fail "policies: give files or existingConfigMap, not both" }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "dueprocess.roleMetadata" (list $ "policies") | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.alerts.routes }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "dueprocess.roleMetadata" (list $ "alert-routes") | nindent 2 }}
data:
  routes.yaml: |
    routes: {{- toYaml . | nindent 6 }}
{{- end }}
