# Submariner, installed with subctl or with its Helm chart.
version: 1
name: submariner
charts: [submariner-operator]
namespace: submariner-operator
ownsNamespace: true

objects:
  - kinds:
      - Submariner.submariner.io
      - ServiceDiscovery.submariner.io
      - Gateway.submariner.io
      - GatewayRoute.submariner.io
      - NonGatewayRoute.submariner.io
      - RouteAgent.submariner.io
      - Endpoint.submariner.io
      - Cluster.submariner.io
      - ServiceImport.multicluster.x-k8s.io
    names: ["*"]
  - kinds: [ClusterGlobalEgressIP.submariner.io]
    names: [cluster-egress.submariner.io]
  - kinds: &parts
      - Deployment.apps
      - DaemonSet.apps
      - Service
      - ServiceAccount
      - ConfigMap
      - Secret
      - Role.rbac.authorization.k8s.io
      - RoleBinding.rbac.authorization.k8s.io
      - ClusterRole.rbac.authorization.k8s.io
      - ClusterRoleBinding.rbac.authorization.k8s.io
    names: ["submariner-*", "ocp-submariner-*", "read-submariner-metrics"]
  - kinds: [Secret]
    names: ["broker-secret-*"]
  - kinds: [CustomResourceDefinition.apiextensions.k8s.io]
    names: ["*.submariner.io"]

settings:
  - { kind: Submariner.submariner.io, name: submariner }
  - { kind: ServiceDiscovery.submariner.io, name: service-discovery }

operator:
  deployment: "*submariner-operator"
  finalizer: controllers.submariner.io/cleanup

cleanup:
  env: { SUBMARINER_UNINSTALL: "true" }
  minimumVersion: 0.12.0
  installedVersion: "{/spec/version}"
  pauseImage:
    - "{/spec/imageOverrides/submariner-nettest}"
    - "{/spec/repository}/nettest:{/spec/version}"
    - "quay.io/submariner/nettest:{/spec/version}"
  pauseCommand: [sleep, infinity]
  components:
    - workload: daemonset/submariner-gateway
    - workload: daemonset/submariner-routeagent
    - workload: daemonset/submariner-globalnet
      when: "{/spec/globalCIDR}"
    - workload: deployment/submariner-lighthouse-agent

configEdits:
  - namespace: [kube-system]
    configMap: coredns
    key: Corefile
    between: [lighthouse-start, lighthouse-end]
  - namespace: ["{/spec/coreDNSCustomConfig/namespace}", kube-system]
    configMap: "{/spec/coreDNSCustomConfig/configMapName}"
    key: lighthouse.server

shared:
  name: the broker
  namespacesOf: Broker.submariner.io
  users:
    kinds: [Endpoint.submariner.io, Cluster.submariner.io]
    field: /spec/cluster_id
    own: "{/spec/clusterID}"
  objects:
    - kinds:
        - Broker.submariner.io
        - Endpoint.submariner.io
        - Cluster.submariner.io
        - ServiceImport.multicluster.x-k8s.io
      names: ["*"]
    - kinds:
        - ServiceAccount
        - ConfigMap
        - Secret
        - Role.rbac.authorization.k8s.io
        - RoleBinding.rbac.authorization.k8s.io
      names: ["submariner-k8s-broker-*", "submariner-globalnet-info", "cluster-*"]
  needs:
    - kinds: *parts
      names: ["*submariner-operator", "submariner-operator-*"]
    - kinds: [CustomResourceDefinition.apiextensions.k8s.io]
      names: ["*"]

nodeLabels: [submariner.io/gateway]
