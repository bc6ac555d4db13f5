{{/* What the roles' pods and the migration's have in common. It takes a list of the root and a role's values. */}}
{{- define "dueprocess.pod" -}}
{{- $values := (first .).Values -}}
# A Service named dueprocess would otherwise set DUEPROCESS_PORT=tcp://..., which is one of our options.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- with $values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick (last .) "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "dueprocess.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/* A variable from a Secret, if one is named. It takes a list of the variable's name and {name, key}. */}}
{{- define "dueprocess.secretVariable" -}}
{{- if last . -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: {{ toJson (last .) }}
{{- end }}
{{- end }}

{{- define "dueprocess.storeVariables" -}}
{{- with .Values.clickhouse -}}
- name: DUEPROCESS_CLICKHOUSE
  value: "http{{ if .tls }}s{{ end }}://{{ urlquery .username }}@{{ .host }}:{{ .port }}/{{ .database }}"
{{ include "dueprocess.secretVariable" (list "DUEPROCESS_CLICKHOUSE_PASSWORD" .password) }}
{{- if .ca }}
- name: DUEPROCESS_CLICKHOUSE_CA_FILE
  value: /etc/dueprocess/tls/clickhouse-ca.pem
{{- end }}
{{- end }}
- name: DUEPROCESS_CONNECT_TIMEOUT
  value: {{ quote .Values.connectTimeout }}
{{- end }}

{{- define "dueprocess.streamVariables" -}}
{{- with .Values.kafka -}}
- name: DUEPROCESS_KAFKA
  value: {{ join "," .brokers | quote }}
- name: DUEPROCESS_KAFKA_PREFIX
  value: {{ quote .prefix }}
- name: DUEPROCESS_KAFKA_PARTITIONS
  value: {{ quote .partitions }}
- name: DUEPROCESS_KAFKA_TLS
  value: {{ quote .tls }}
{{- if .ca }}
- name: DUEPROCESS_KAFKA_CA_FILE
  value: /etc/dueprocess/tls/kafka-ca.pem
{{- end }}
{{- if .certificate }}
- name: DUEPROCESS_KAFKA_CERT_FILE
  value: /etc/dueprocess/tls/kafka-client.pem
{{- end }}
{{- if .username }}
- name: DUEPROCESS_KAFKA_USERNAME
  value: {{ quote .username }}
- name: DUEPROCESS_KAFKA_SASL_MECHANISM
  value: {{ .mechanism }}
{{ include "dueprocess.secretVariable" (list "DUEPROCESS_KAFKA_PASSWORD" .password) }}
{{- end }}
{{- end }}
{{- end }}

{{/* `settings` as options. A misspelt option stops the start, where a misspelt variable would be ignored. */}}
{{- define "dueprocess.options" -}}
{{- range $name, $value := .Values.settings }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- --{{ $name }}
{{- end }}
{{- else }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
{{- /* Helm would print a million as 1e+06, and Kubernetes would expand $(...). */}}
- {{ printf "--%s=%s" $name (kindIs "string" . | ternary . (toJson .)) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "dueprocess.volumes" -}}
- name: tmp
  emptyDir: {sizeLimit: 1Gi}
{{- if include "dueprocess.hasCertificates" . }}
- name: tls
  projected:
    sources:
      {{- range $path, $secret := dict "clickhouse-ca.pem" .Values.clickhouse.ca "kafka-ca.pem" .Values.kafka.ca "kafka-client.pem" .Values.kafka.certificate }}
      {{- with $secret }}
      - secret:
          name: {{ quote .name }}
          items: [{key: {{ quote .key }}, path: {{ $path }}}]
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}

{{- define "dueprocess.volumeMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if include "dueprocess.hasCertificates" . }}
- {name: tls, mountPath: /etc/dueprocess/tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "dueprocess.hasCertificates" -}}
{{- if or .Values.clickhouse.ca .Values.kafka.ca .Values.kafka.certificate }}true{{ end -}}
{{- end }}
