apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - role.yaml
  - role_binding.yaml
  - service_account.yaml
  - leader_election.yaml
  - user_roles.yaml
