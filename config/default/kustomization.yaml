apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: holdfast-system
resources:
  - ../crd
  - ../rbac
  - ../manager
images:
  - name: holdfast-operator
    newTag: dev
