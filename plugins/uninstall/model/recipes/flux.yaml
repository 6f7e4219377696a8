# Flux 2, installed with its command-line tool or with its Helm chart.
version: 1
name: flux
charts: [flux2]
namespace: flux-system
selectors: [app.kubernetes.io/part-of=flux]

deployer:
  kinds: [Kustomization.kustomize.toolkit.fluxcd.io, HelmRelease.helm.toolkit.fluxcd.io]
  finalizers: [finalizers.fluxcd.io]
