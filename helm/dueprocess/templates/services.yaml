{{- /* A worker's Service is there for its metrics alone. */}}
{{- range $role, $_ := .Values.roles }}
---
apiVersion: v1
kind: Service
metadata: {{- include "dueprocess.roleMetadata" (list $ $role) | nindent 2 }}
spec:
  {{- if not (has $role (list "receiver" "api")) }}
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- include "dueprocess.roleSelector" (list $ $role) | nindent 4 }}
  ports:
    - {name: http, port: 4318, targetPort: http}
    {{- if eq $role "receiver" }}
    - {name: grpc, port: 4317, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    {{- end }}
{{- end }}
