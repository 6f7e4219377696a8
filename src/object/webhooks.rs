//! The Services that webhooks, APIServices and converting CRDs make the API server call.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde::Deserialize;
use serde_json::Value;

use super::{Crd, Key, Malformed, Object};

/// A webhook configuration, or an APIService, which is treated as one with a single entry.
pub fn is_webhook(object: &Object) -> bool {
    object.is::<ValidatingWebhookConfiguration>()
        || object.is::<MutatingWebhookConfiguration>()
        || object.is::<APIService>()
}

/// The Service behind each entry. None for an entry that is not known to call a Service of this cluster.
pub fn backends(object: &Object) -> Vec<Option<Key>> {
    clients(object).iter().map(backend).collect()
}

/// Those that it refers to. A URL may name a Service of the cluster that hosts the control plane.
pub fn references(object: &Object) -> Vec<Key> {
    clients(object).iter().filter(|client| client["url"].is_null()).filter_map(backend).collect()
}

fn clients(object: &Object) -> Vec<Value> {
    #[derive(Default, Deserialize)]
    struct Converting {
        #[serde(default)]
        conversion: Value,
    }
    let client = |entry: &Value| entry["clientConfig"].clone();
    if object.is::<APIService>() {
        vec![object.spec().unwrap_or_default()]
    } else if object.is::<Crd>() {
        let Converting { conversion } = object.spec().unwrap_or_default();
        vec![client(&conversion["webhook"])]
    } else {
        entries(object).map_or(vec![Value::Null], |all| all.iter().map(client).collect())
    }
}

/// The Services that it calls. An object of another kind calls none.
pub fn services(object: &Object) -> Vec<Key> {
    let may_call = is_webhook(object) || object.is::<Crd>();
    if may_call { backends(object).into_iter().flatten().collect() } else { Vec::new() }
}

pub fn entries(configuration: &Object) -> Result<Vec<Value>, Malformed> {
    #[derive(Deserialize)]
    struct Configuration {
        webhooks: Option<Vec<Value>>,
    }
    Ok(configuration.parse::<Configuration>()?.webhooks.unwrap_or_default())
}

pub fn backend_of_entry(webhook: &Value) -> Option<Key> {
    backend(&webhook["clientConfig"])
}

fn backend(client: &Value) -> Option<Key> {
    let service = &client["service"];
    if let Some(name) = service["name"].as_str() {
        return Some(Key::named::<Service>(service["namespace"].as_str(), name));
    }
    let url: http::Uri = client["url"].as_str()?.parse().ok()?;
    let host = url.host()?.trim_end_matches('.').trim_end_matches(".cluster.local");
    let (name, namespace) = host.strip_suffix(".svc")?.split_once('.')?;
    Some(Key::named::<Service>(Some(namespace), name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_counts_only_if_it_is_a_services_name() {
        let called = |url| backend(&json!({"url": url})).map(|key| key.to_string());
        assert_eq!(called("https://hook.edge.svc:8443/x").unwrap(), "Service edge/hook");
        assert_eq!(called("https://hook.edge.svc.cluster.local/").unwrap(), "Service edge/hook");
        assert_eq!(called("https://hook.edge.svc.example.test/"), None);
    }
}
