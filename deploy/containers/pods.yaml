# Pickers and Envoys in Kubernetes, for controls and GPU servers outside it. See docs/containers.md.
apiVersion: v1
kind: Service
metadata:
  name: llmgw-pickers
spec:
  # One name with every picker's address. Envoy checks their health itself, and peers must reach one that is stopping.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: llmgw-picker }
  ports:
    # Not `grpc`, which a mesh would enforce: pickers speak lines of JSON to each other here.
    - { name: tcp, port: 9002 }
    - { name: metrics, port: 19002 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: llmgw-picker
spec:
  serviceName: llmgw-pickers
  replicas: 3
  # No picker is ready while control is down, and one that is lost must be replaced even then.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: llmgw-picker }
  # Time for Envoy and its peers to look its name up.
  minReadySeconds: 10
  template:
    metadata:
      labels: { app: llmgw-picker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Above the longest `queue_ttl`.
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: llmgw-picker }
      containers:
        - name: picker
          image: llmgw:0.1.0
          command: [llmgw-picker, --config, /etc/llmgw/llmgw.yaml, --data-dir, /var/lib/llmgw]
          envFrom:
            - secretRef: { name: llmgw-picker-env }
          ports:
            - { name: tcp, containerPort: 9002 }
            - { name: metrics, containerPort: 19002 }
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          # A picker is one thread, and a limit on its CPU would delay every request in it.
          resources:
            requests: { cpu: 1, memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/llmgw, readOnly: true }
            - { name: data, mountPath: /var/lib/llmgw }
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: { name: llmgw }
              - secret:
                  name: llmgw-picker
                  items:
                    - { key: picker-server.pem, path: picker/picker-server.pem }
                    - { key: picker-server-key.pem, path: picker/picker-server-key.pem }
                    - { key: picker-client.pem, path: picker/picker-client.pem }
                    - { key: picker-client-key.pem, path: picker/picker-client-key.pem }
  # It holds usage that control has yet to store, up to `picker.spool_size`.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: llmgw-picker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: llmgw-picker }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llmgw-envoy
spec:
  replicas: 2
  selector:
    matchLabels: { app: llmgw-envoy }
  template:
    metadata:
      labels: { app: llmgw-envoy }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Above `gateway.timeouts.drain`.
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
        sysctls:
          - { name: net.ipv4.ip_unprivileged_port_start, value: '443' }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: llmgw-envoy }
      containers:
        - name: envoy
          image: llmgw:0.1.0
          command: [llmgw, envoy, --config, /etc/llmgw/llmgw.yaml]
          ports:
            - { name: gateway, containerPort: 443 }
            - { name: portal, containerPort: 8443 }
            - { name: metrics, containerPort: 9902 }
          readinessProbe:
            httpGet: { path: /healthz, port: gateway, scheme: HTTPS }
            periodSeconds: 2
          # It refuses connections from the signal on, so the Service must have dropped it by then.
          lifecycle:
            preStop:
              exec: { command: [sleep, '10'] }
          # Above `envoy.max_heap`. Set `envoy.workers` to the number of cores.
          resources:
            requests: { cpu: 2, memory: 5Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/llmgw, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: { name: llmgw }
              - secret:
                  name: llmgw-envoy
                  items:
                    - { key: envoy-public.pem, path: envoy/envoy-public.pem }
                    - { key: envoy-public-key.pem, path: envoy/envoy-public-key.pem }
                    - { key: envoy-client.pem, path: envoy/envoy-client.pem }
                    - { key: envoy-client-key.pem, path: envoy/envoy-client-key.pem }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: llmgw-envoy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: llmgw-envoy }
---
apiVersion: v1
kind: Service
metadata:
  name: llmgw
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: { app: llmgw-envoy }
  ports:
    - { name: gateway, port: 443 }
    - { name: portal, port: 8443 }
