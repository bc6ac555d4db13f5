{{/* Short enough that the longest suffix still fits the 63 characters of a name. */}}
{{- define "dueprocess.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 42 | trimSuffix "-" -}}
{{- end }}

{{- define "dueprocess.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dueprocess.labels" -}}
{{ include "dueprocess.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* These two take a list of the root and a role's name. */}}
{{- define "dueprocess.roleSelector" -}}
{{ include "dueprocess.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "dueprocess.roleMetadata" -}}
name: {{ include "dueprocess.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "dueprocess.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Each role's values, laid over the defaults. */}}
{{- define "dueprocess.roles" -}}
{{- range $name, $own := .Values.roles }}
{{ $name }}: {{ mergeOverwrite (deepCopy $.Values.defaults) $own | toJson }}
{{- end }}
{{- end }}

{{- define "dueprocess.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ trimSuffix "/" .Values.publicUrl }}
{{- else if .Values.ingress.enabled -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else -}}
http://localhost:4318
{{- end -}}
{{- end }}
