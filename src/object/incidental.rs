//! What the cluster or we put into a namespace, and nobody would miss.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::RoleBinding;

use super::{Object, marks};

/// Annotations on the Secrets that are made for a ServiceAccount: its token, and in OpenShift the
/// credential for the internal registry.
const ACCOUNT_SECRET: [&str; 2] = [
    "kubernetes.io/service-account.name",
    "openshift.io/internal-registry-auth-token.service-account",
];

impl Object {
    /// Kubernetes or OpenShift makes one in each namespace, and again if it is deleted.
    pub fn is_in_every_namespace(&self) -> bool {
        let has_name = |names: &[&str]| names.contains(&self.name());
        let bindings = ["system:image-pullers", "system:image-builders", "system:deployers"];
        (self.is::<ServiceAccount>() && self.name() == "default")
            || (self.is::<ConfigMap>()
                && has_name(&["kube-root-ca.crt", "openshift-service-ca.crt"]))
            || (self.is::<RoleBinding>() && has_name(&bindings))
    }

    /// Kubernetes fills it in, and deletes it if its ServiceAccount does not exist.
    pub fn is_account_token(&self) -> bool {
        self.is::<Secret>() && self.meta.annotation(ACCOUNT_SECRET[0]).is_some()
    }

    /// It may go with its namespace or its owner without a word. `on_openshift` is needed because
    /// elsewhere `builder` and `deployer` are names that people choose.
    pub fn is_incidental(&self, on_openshift: bool) -> bool {
        let meta = &self.meta;
        let is_default_account = on_openshift && ["builder", "deployer"].contains(&self.name());
        let is_account_secret = || ACCOUNT_SECRET.iter().any(|key| meta.annotation(key).is_some());
        !marks::is_kept(meta)
            && (self.is_in_every_namespace()
                || (self.is::<ServiceAccount>() && is_default_account)
                || (self.is::<Secret>() && is_account_secret())
                || (self.is::<ConfigMap>() && meta.label(marks::JOURNAL).is_some())
                || (self.is::<Lease>() && meta.label(marks::LOCK).is_some()))
    }
}
