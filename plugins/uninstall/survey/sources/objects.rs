//! `TYPE/NAME`, and `namespace/NAME`.

use anyhow::{Result, bail};
use async_trait::async_trait;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Service};
use teardown::error::Notice;
use teardown::object::{Data, Key, Object};
use teardown::text;

use super::{Search, Source};
use crate::model::object_name::ObjectName;
use crate::model::{AddOn, Candidate, Origin, finalizers, is_workload, rbac};
use crate::survey::read_named;

pub struct FromObjects {
    pub names: Vec<ObjectName>,
    pub must_exist: bool,
}

#[async_trait(?Send)]
impl Source for FromObjects {
    async fn find(&self, search: &Search, add_on: &mut AddOn) -> Result<()> {
        let keys: Vec<_> = self.names.iter().map(|name| locate(name, add_on)).try_collect()?;
        let forbidden = read_named(search.cluster, add_on, &keys).await?;
        if !forbidden.is_empty() {
            bail!("you may not read {}", text::some_of(forbidden));
        }
        let (found, missing): (Vec<_>, Vec<_>) =
            keys.into_iter().partition(|key| add_on.inventory.get(key).is_some());
        if self.must_exist && add_on.journals.is_empty() && !missing.is_empty() {
            let absence = Notice::new(format!("there is no {}", text::some_of(missing)));
            // A rerun finds that some have gone.
            if found.is_empty() { bail!(absence) } else { add_on.warnings.push(absence) }
        }
        for key in &found {
            add_on.add(key, Origin::Declared, "you named it");
            if key.is::<Namespace>() {
                add_contents(search, key, add_on).await?;
            }
        }
        add_on.named = found;
        Ok(())
    }

    fn label(&self) -> Option<String> {
        Some(text::some_of(self.names.iter().map(|it| &it.name)))
    }

    fn identity(&self) -> Option<String> {
        let mut checksum = flate2::Crc::new();
        let words =
            self.names.iter().map(|it| format!("{} {:?} {}", it.kind, it.namespace, it.name));
        words.sorted().for_each(|word| checksum.update(word.as_bytes()));
        Some(format!("objects {:08x}", checksum.sum()))
    }

    fn needs_crds(&self) -> bool {
        true
    }
}

fn locate(name: &ObjectName, add_on: &AddOn) -> Result<Key> {
    let fault = match name.kinds(add_on.inventory.catalog())[..] {
        [kind] if kind.namespaced || name.namespace.is_none() => {
            return Ok(add_on.locate(&name.key(kind)).unzip().1.unwrap_or_default());
        }
        [_] => Notice::new(format!("objects of type {:?} have no namespace", name.kind)),
        [] => Notice::new(format!("the server has no type {:?}", name.kind))
            .hint("name a release as helm/NAME; manifests follow -f"),
        ref kinds => Notice::new(format!("several groups have the type {:?}", name.kind))
            .hint(format!("name one: {}", kinds.iter().map(|it| &it.resource).join(", "))),
    };
    Err(fault.usage())
}

/// What must go in order gets a delete of its own. The rest, and all data, is judged with the namespace.
async fn add_contents(search: &Search<'_>, key: &Key, add_on: &mut AddOn) -> Result<()> {
    let Some(namespace) = add_on.inventory.get(key).cloned() else { return Ok(()) };
    let queries = add_on.inventory.queries_for_contents(&namespace);
    add_on.inventory.read(search.cluster, queries.into_iter().chain(rbac::queries())).await?;
    let has_a_turn = |object: &Object| {
        let needs_controller = object.resource.is_custom() || finalizers::has_custom(object);
        (is_workload(object) || object.is::<Service>() || needs_controller)
            && Data::of(object).is_none()
    };
    let ordered = add_on.inventory.contents(&namespace).into_iter().filter(|it| has_a_turn(it));
    let ordered = ordered.map(|it| Candidate::new(it, Origin::Matched, format!("in {namespace}")));
    add_on.candidates.extend(ordered);
    Ok(())
}
