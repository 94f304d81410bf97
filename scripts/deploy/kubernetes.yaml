# Two resolvers behind one Service. docs/guides/kubernetes.md has the steps, and says what has been tested.
apiVersion: v1
kind: ConfigMap
metadata:
  name: resolver
data:
  resolver.toml: |
    listen_addresses = ['0.0.0.0:5053']
    workers = 2
    state_dir = '/var/lib/resolver'
    log_format = 'json'
    # Take a changed ConfigMap without a restart.
    enable_hot_reload = true
    # Go on answering until every node has taken a stopping pod out of the Service.
    shutdown_delay = 10

    forwarding_rules = 'forwarding-rules.txt'
    # Services and pods come and go, so keep their short TTLs.
    cache_min_ttl = 0
    cache_neg_min_ttl = 0

    [admin]
    listen_address = '0.0.0.0:8053'
    token_env = 'RESOLVER_TOKEN'
    metrics_token_env = 'RESOLVER_METRICS_TOKEN'

    [dnssec]
    validate = true

    # DNS over HTTPS, 1.0.0.1
    [static.cloudflare]
    stamp = 'sdns://AgcAAAAAAAAABzEuMC4wLjEAEmRucy5jbG91ZGZsYXJlLmNvbQovZG5zLXF1ZXJ5'

    # DNSCrypt, 9.9.9.10
    [static.quad9-dnscrypt-ip4-nofilter-pri]
    stamp = 'sdns://AQcAAAAAAAAADTkuOS45LjEwOjg0NDMgZ8hHuMh1jNEgJFVDvnVnRt803x2EwAuMRwNo34Idhj4ZMi5kbnNjcnlwdC1jZXJ0LnF1YWQ5Lm5ldA'
  forwarding-rules.txt: |
    # Under dnsPolicy: ClusterFirst, this file names the cluster's own DNS service.
    cluster.local    $RESOLVCONF:/etc/resolv.conf
    10.in-addr.arpa  $RESOLVCONF:/etc/resolv.conf
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: resolver
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: resolver }
  template:
    metadata:
      labels: { app.kubernetes.io/name: resolver }
    spec:
      dnsPolicy: ClusterFirst
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      nodeSelector: { kubernetes.io/os: linux, kubernetes.io/arch: amd64 }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: resolver }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: resolver
          # Build it from scripts/deploy/Containerfile, and put its name here.
          image: registry.example/resolver:latest
          command: [/usr/local/bin/resolver, --config, /etc/resolver/resolver.toml]
          env:
            - name: RESOLVER_TOKEN
              valueFrom:
                secretKeyRef: { name: resolver, key: token }
            - name: RESOLVER_METRICS_TOKEN
              valueFrom:
                secretKeyRef: { name: resolver, key: metrics-token }
          ports:
            - { name: dns, containerPort: 5053, protocol: UDP }
            - { name: dns-tcp, containerPort: 5053, protocol: TCP }
            - { name: admin, containerPort: 8053, protocol: TCP }
          # No probe depends on an upstream: its outage must not take the cache and the cluster's names away too.
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/resolver, readOnly: true }
            - { name: state, mountPath: /var/lib/resolver }
      volumes:
        - { name: config, configMap: { name: resolver } }
        - { name: state, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: resolver
spec:
  selector: { app.kubernetes.io/name: resolver }
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: resolver
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: resolver }
