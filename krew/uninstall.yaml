# A template: krew/pack fills it in, and drops the platforms that were not built.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: uninstall
spec:
  version: $version
  shortDescription: Remove an add-on completely, and nothing else
  description: |
    Removes a Helm release or a set of manifests in dependency order, with the
    webhooks it made at run time and what it left on each host. Shows a plan
    first, protects other people's data, and waits until everything is gone.
  caveats: |
    For tab completion, run: kubectl uninstall completion
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: $linux_amd64_uri
      sha256: $linux_amd64_sha256
      bin: kubectl-uninstall
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: $linux_arm64_uri
      sha256: $linux_arm64_sha256
      bin: kubectl-uninstall
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: $darwin_amd64_uri
      sha256: $darwin_amd64_sha256
      bin: kubectl-uninstall
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: $darwin_arm64_uri
      sha256: $darwin_arm64_sha256
      bin: kubectl-uninstall
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: $windows_amd64_uri
      sha256: $windows_amd64_sha256
      bin: kubectl-uninstall.exe
