{{- range $role, $own := include "dueprocess.roles" . | fromYaml }}
{{- if $own.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "dueprocess.roleMetadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: {{ $own.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "dueprocess.roleSelector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
