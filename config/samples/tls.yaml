# wss:// that ends in the gateways, with a certificate from cert-manager. docs/tls.md explains it.
# The Issuer here signs by itself, so it works in any cluster. For a public name, refer to your ACME issuer instead.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: chat-self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: chat
spec:
  secretName: chat-tls
  commonName: chat.example.com
  dnsNames: [chat.example.com]
  privateKey:
    algorithm: ECDSA # A handshake costs far less than with RSA, the default.
    rotationPolicy: Always
  issuerRef:
    name: chat-self-signed
---
apiVersion: holdfast.im/v1alpha1
kind: IMCluster
metadata:
  name: chat
spec:
  gateway:
    image: holdfast:dev
    network: Host # It keeps sockets through an upgrade, and needs a namespace at the privileged Pod Security level.
    tls:
      secretName: chat-tls
    service:
      type: LoadBalancer # It must pass TCP through, and not end TLS.
      port: 443
      externalTrafficPolicy: Local
  stateServer:
    image: holdfast:dev
  rollback:
    enabled: true
