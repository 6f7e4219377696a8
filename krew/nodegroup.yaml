# A template: krew/pack fills it in, and drops the platforms that were not built.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nodegroup
spec:
  version: $version
  shortDescription: Drain, scale and delete node groups safely
  description: |
    Drains whole node groups at the pace that disruption budgets allow, and
    scales or deletes them after draining exactly the nodes that go. Shows a
    plan first, with every blocker, before any node is cordoned.
  caveats: |
    For tab completion, run: kubectl nodegroup completion
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: $linux_amd64_uri
      sha256: $linux_amd64_sha256
      bin: kubectl-nodegroup
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: $linux_arm64_uri
      sha256: $linux_arm64_sha256
      bin: kubectl-nodegroup
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: $darwin_amd64_uri
      sha256: $darwin_amd64_sha256
      bin: kubectl-nodegroup
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: $darwin_arm64_uri
      sha256: $darwin_arm64_sha256
      bin: kubectl-nodegroup
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: $windows_amd64_uri
      sha256: $windows_amd64_sha256
      bin: kubectl-nodegroup.exe
