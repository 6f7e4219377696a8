//! Our own labels, and the marks that say an object is not ours to remove.

use std::fmt;

use super::Meta;

/// As a label or an annotation, protects an object and whatever would take it along.
pub const KEEP: &str = "teardown/keep";
/// Labels a ConfigMap as a journal; its value names the plugin.
pub const JOURNAL: &str = "teardown/journal";
/// Labels a Lease as the lock of a run.
pub const LOCK: &str = "teardown/lock";
/// Annotates what a step has made, and tells it from a namesake.
pub const ATTEMPT: &str = "teardown/attempt";

/// Names a Helm release, and before Argo CD 3.0 an Application.
pub const INSTANCE: &str = "app.kubernetes.io/instance";

/// Any value but `false` protects: whoever typed `True` or `yes` meant to keep the object.
pub fn is_kept(meta: &Meta) -> bool {
    let marks = [meta.label(KEEP), meta.annotation(KEEP)];
    marks.into_iter().flatten().any(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// A tool that would make an object again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Manager {
    ArgoCd { application: String },
    Flux { kind: &'static str, name: String },
    Helm { release: String },
}

impl Manager {
    pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

    /// GitOps comes before Helm: it is the one that acts by itself.
    pub fn of(meta: &Meta) -> Option<Self> {
        Self::gitops(meta).or_else(|| Self::helm(meta))
    }

    pub fn gitops(meta: &Meta) -> Option<Self> {
        let tracked =
            meta.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let labelled = meta.label(INSTANCE).filter(|_| meta.is_synced_by_argo);
        if let Some(application) =
            tracked.or(meta.label("argocd.argoproj.io/instance")).or(labelled)
        {
            return Some(Self::ArgoCd { application: application.into() });
        }
        let flux = [
            ("HelmRelease", "helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name"),
            (
                "Kustomization",
                "kustomize.toolkit.fluxcd.io/namespace",
                "kustomize.toolkit.fluxcd.io/name",
            ),
        ];
        flux.into_iter().find_map(|(kind, namespace, name)| {
            let name = meta.label(name)?;
            let name = meta
                .label(namespace)
                .map_or(name.into(), |namespace| format!("{namespace}/{name}"));
            Some(Self::Flux { kind, name })
        })
    }

    fn helm(meta: &Meta) -> Option<Self> {
        let release = match meta.annotation(Self::HELM_RELEASE) {
            Some(release) => release,
            None if meta.label("app.kubernetes.io/managed-by") == Some("Helm") => {
                meta.label(INSTANCE).unwrap_or("<unknown>")
            }
            None => return None,
        };
        Some(Self::Helm { release: release.into() })
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArgoCd { application } => write!(f, "Argo CD application {application}"),
            Self::Flux { kind, name } => write!(f, "Flux {kind} {name}"),
            Self::Helm { release } => write!(f, "Helm release {release}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn meta(place: &str, key: &str, value: &str) -> Meta {
        serde_json::from_value(json!({place: {key: value}})).expect("valid metadata")
    }

    #[test]
    fn the_keep_mark_protects_however_it_is_spelled() {
        for place in ["labels", "annotations"] {
            assert!(
                ["true", "True", "yes", ""].iter().all(|value| is_kept(&meta(place, KEEP, value)))
            );
            assert!(!is_kept(&meta(place, KEEP, "False")));
        }
        assert!(!is_kept(&Meta::default()));
    }

    #[test]
    fn the_instance_label_is_argos_mark_only_beside_its_field_manager() {
        let gitops = |manager| {
            let metadata =
                json!({"labels": {INSTANCE: "ml"}, "managedFields": [{"manager": manager}]});
            let kind = crate::object::Resource::new("", "v1", "Service", "services");
            let object = crate::object::Object::from_value(kind, &json!({"metadata": metadata}));
            Manager::gitops(&object.unwrap().without_body().meta)
        };
        assert_eq!(gitops("argocd-controller"), Some(Manager::ArgoCd { application: "ml".into() }));
        assert_eq!([gitops("argocd-server"), gitops("helm")], [None, None]);
    }

    #[test]
    fn managers_are_named() {
        let named = |place, key, value| {
            Manager::of(&meta(place, key, value)).map(|manager| manager.to_string())
        };
        let argo = named("annotations", "argocd.argoproj.io/tracking-id", "ml:/Service:a/b");
        assert_eq!(argo.unwrap(), "Argo CD application ml");
        assert_eq!(
            named("labels", "kustomize.toolkit.fluxcd.io/name", "ml").unwrap(),
            "Flux Kustomization ml"
        );
        assert_eq!(
            named("annotations", "meta.helm.sh/release-name", "ml").unwrap(),
            "Helm release ml"
        );
        assert_eq!(named("labels", "app.kubernetes.io/instance", "ml"), None);
    }
}
