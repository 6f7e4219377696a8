# Argo CD, installed from its manifests or with its Helm chart.
version: 1
name: argocd
charts: [argo-cd]
namespace: argocd
selectors: [app.kubernetes.io/part-of=argocd]

deployer:
  kinds: [Application.argoproj.io, ApplicationSet.argoproj.io]
  finalizers: ["*.argocd.argoproj.io"]
