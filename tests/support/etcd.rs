//! Reads and writes etcd behind the API server's back, through etcd's JSON gateway.

use anyhow::Result;
use base64::prelude::*;
use serde_json::{Value, json};

use super::net::block_on;
use super::rest::{Rest, elements, text};

pub struct Etcd(Rest);

pub struct Entry {
    pub key: String,
    pub revision: String,
    /// In base64.
    pub value: String,
}

impl Etcd {
    pub fn new(url: String) -> Self {
        Self(Rest::new(url, None))
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }

    pub fn member_name(&self) -> Result<String> {
        Ok(text(&self.call("cluster/member/list", json!({}))?["members"][0]["name"]).to_owned())
    }

    /// Every Kubernetes object.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.range(false)
    }

    pub fn entries_without_values(&self) -> Result<Vec<Entry>> {
        self.range(true)
    }

    pub fn delete(&self, keys: &[&str]) -> Result<()> {
        let delete = |key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(key)}});
        self.call("kv/txn", json!({"success": Value::from_iter(keys.iter().map(delete))})).map(drop)
    }

    /// Stores the entry and gives it its new revision.
    pub fn put(&self, entry: &mut Entry) -> Result<()> {
        let reply = self.call(
            "kv/put",
            json!({"key": BASE64_STANDARD.encode(&entry.key), "value": entry.value}),
        )?;
        entry.revision = text(&reply["header"]["revision"]).to_owned();
        Ok(())
    }

    fn range(&self, keys_only: bool) -> Result<Vec<Entry>> {
        let [start, end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
        let reply =
            self.call("kv/range", json!({"key": start, "range_end": end, "keys_only": keys_only}))?;
        let entry = |pair: &Value| {
            let key = String::from_utf8(BASE64_STANDARD.decode(text(&pair["key"]))?)?;
            Ok(Entry {
                key,
                revision: text(&pair["mod_revision"]).into(),
                value: text(&pair["value"]).into(),
            })
        };
        elements(&reply["kvs"]).iter().map(entry).collect()
    }

    fn call(&self, method: &str, request: Value) -> Result<Value> {
        block_on(self.0.send("POST", &format!("/v3/{method}"), &request))?.success()
    }
}
