apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast-operator
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast-operator
    spec:
      serviceAccountName: holdfast-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: operator
          image: holdfast-operator
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --log-format=json
            - --log-level=info
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
