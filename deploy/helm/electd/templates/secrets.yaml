{{- /* Whatever the cluster's Secrets already hold is kept, and only what is missing is made. */ -}}
{{- $name := include "electd.name" . -}}
{{- $tls := .Values.peerTls -}}
{{- if and $tls.existingSecret $tls.certManager.issuerName -}}
{{- fail "set peerTls.existingSecret or peerTls.certManager.issuerName, not both" -}}
{{- end -}}
{{- $days := 7300 -}}
{{- $old := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
{{- $data := dict -}}

{{- if not .Values.auth.existingSecret -}}
{{- $_ := set $data "token" ($old.token | default (randAlphaNum 40 | b64enc)) -}}
{{- end -}}

{{- if not (or $tls.existingSecret $tls.certManager.issuerName) -}}
{{- $ca := dict -}}
{{- with (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data -}}
{{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") -}}
{{- else -}}
{{- if hasKey $old "ca.crt" -}}
{{- fail (printf "the Secret %s-ca is gone, and new certificates would not be trusted by the running pods. Restore it; or delete the Secret %s too, upgrade, and delete all the pods" $name $name) -}}
{{- end -}}
{{- $ca = genCAWithKey (print $name " peers") $days (genPrivateKey "ecdsa") -}}
{{- end -}}
{{- $_ := set $data "ca.crt" (b64enc $ca.Cert) -}}

{{- /* A few spare certificates let pods start after a `kubectl scale`. */ -}}
{{- $counts := dict $name (max .Values.replicas 7) (print $name "-observer") .Values.observers.replicas -}}
{{- $data = merge $data (omit $old "token") -}}
{{- range $set, $count := $counts -}}
{{- range $ordinal := until (int $count) -}}
{{- $pod := printf "%s-%d" $set $ordinal -}}
{{- if not (hasKey $data (print $pod ".crt")) -}}
{{- $host := printf "%s.%s-peers.%s.svc" $pod $name $.Release.Namespace -}}
{{- $made := genSignedCertWithKey $pod nil (list $host) $days $ca (genPrivateKey "ecdsa") -}}
{{- $_ := set $data (print $pod ".crt") (b64enc $made.Cert) -}}
{{- $_ := set $data (print $pod ".key") (b64enc $made.Key) -}}
{{- end -}}
{{- end -}}
{{- end }}
# No pod mounts this one. It is kept to sign for the pods of a later scale-up.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-ca
  labels: {{- include "electd.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
{{- end }}
{{- if $data }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "electd.labels" . | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
