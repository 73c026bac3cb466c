# electd beside each replica of an app named web. First: deploy/create-secret.sh web NAMESPACE
apiVersion: v1
kind: Service
metadata:
  name: web-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: web}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
spec:
  replicas: 3 # and ELECTD_KUBERNETES__REPLICAS below
  serviceName: web-peers
  podManagementPolicy: Parallel # no pod is ready before all three are up
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web # only for the leader Service
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # Your app. It learns whether it leads from localhost:7380 (gRPC) or localhost:7382/is-leader.
        - name: web
          image: busybox:1
          command: [sh, -c, 'trap exit TERM; httpd -f -p 8080 -h /etc & wait']
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: electd
          image: electd
          args: [serve, --cluster=web, --data-dir=/data, --listen-peer=0.0.0.0:7381, --listen-http=0.0.0.0:7382]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: ELECTD_KUBERNETES__REPLICAS, value: "3"}
            - {name: ELECTD_KUBERNETES__PEER_DOMAIN, value: web-peers.$(NAMESPACE).svc}
            - {name: ELECTD_KUBERNETES__LEADER_SERVICE, value: web-leader}
            - {name: ELECTD_ADVERTISE, value: "$(POD).web-peers.$(NAMESPACE).svc:8080"}
            - {name: ELECTD_READY_WAIT, value: 45s}
            - {name: ELECTD_TLS__PEER__CA_FILE, value: /tls/ca.crt}
            - {name: ELECTD_TLS__PEER__CERT_FILE, value: /tls/tls.crt}
            - {name: ELECTD_TLS__PEER__KEY_FILE, value: /tls/tls.key}
          livenessProbe: {httpGet: {path: /livez, port: 7382}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 7382}, periodSeconds: 2}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          securityContext: *restricted
          volumeMounts:
            - {name: electd, mountPath: /data}
            - {name: tls, mountPath: /tls/ca.crt, subPath: ca.crt}
            - {name: tls, mountPath: /tls/tls.crt, subPathExpr: $(POD).crt}
            - {name: tls, mountPath: /tls/tls.key, subPathExpr: $(POD).key}
      volumes:
        - name: tls
          secret: {secretName: web, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: electd}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
