# A template: krew/pack fills it in, and drops the platforms that were not built.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: tfclean
spec:
  version: $version
  shortDescription: Free what training jobs leave behind
  description: |
    Frees the pods, Services and GPUs that finished TensorFlow, Kubeflow,
    JobSet, Ray and Katib jobs still hold, and keeps their results. Shows a
    plan first, backs up what it deletes, and waits until it is gone.
  caveats: |
    For tab completion, run: kubectl tfclean completion
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: $linux_amd64_uri
      sha256: $linux_amd64_sha256
      bin: kubectl-tfclean
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: $linux_arm64_uri
      sha256: $linux_arm64_sha256
      bin: kubectl-tfclean
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: $darwin_amd64_uri
      sha256: $darwin_amd64_sha256
      bin: kubectl-tfclean
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: $darwin_arm64_uri
      sha256: $darwin_arm64_sha256
      bin: kubectl-tfclean
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: $windows_amd64_uri
      sha256: $windows_amd64_sha256
      bin: kubectl-tfclean.exe
