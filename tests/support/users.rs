//! Identities. No two tests share one, which is how the audit log tells them apart.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::objects::{Object, binding};
use super::pki::{self, Identity};

/// The API server reads its tokens once, so all are made in advance.
const USERS_PER_GROUP: usize = 5000;
const ADMINS: &str = "admins";
const TENANTS: &str = "tenants";

static TOKEN_SECRET: LazyLock<u128> = LazyLock::new(|| fastrand::u128(..));
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub group: &'static str,
    pub token: String,
}

impl User {
    /// Sets tests up, and is not audited.
    pub fn harness() -> Self {
        Self::named("harness".into(), "system:masters")
    }

    pub(super) fn next_admin() -> Self {
        Self::next(ADMINS)
    }

    pub(super) fn next_tenant() -> Self {
        Self::next(TENANTS)
    }

    /// Authenticates as this user to the API server, though not through a relay.
    pub fn client_certificate(&self) -> Identity {
        pki::client_identity(&self.name, self.group)
    }

    /// This user as the subject of a role binding.
    pub fn subject(&self) -> Value {
        json!({"kind": "User", "name": self.name})
    }

    fn next(group: &'static str) -> Self {
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS_PER_GROUP, "out of users: raise USERS_PER_GROUP");
        Self::numbered(group, number)
    }

    fn numbered(group: &'static str, number: usize) -> Self {
        Self::named(format!("{}-{number:04}", group.trim_end_matches('s')), group)
    }

    fn named(name: String, group: &'static str) -> Self {
        Self { token: format!("{:x}-{name}", *TOKEN_SECRET), name, group }
    }
}

pub(super) fn token_file() -> String {
    let numbered = (0..USERS_PER_GROUP)
        .flat_map(|number| [ADMINS, TENANTS].map(|it| User::numbered(it, number)));
    let line = |User { name, group, token }| format!("{token},{name},{name},{group}\n");
    numbered.chain([User::harness()]).map(line).collect()
}

pub(super) fn admins_binding() -> Object {
    binding("ClusterRole", "cluster-admin", json!({"kind": "Group", "name": ADMINS}))
        .set("/metadata/name", "test-admins")
}
