//! Whether a cascade may go.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::cascade::{BlindSpot, Cascade, Link};
use super::seen::Gap;
use crate::object::{Data, Object, marks};

/// What the user has given up. The default gives up nothing, and nothing gives up a keep mark that was seen.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub delete_data: Vec<Data>,
    /// Resources, with or without their groups, whose objects may go unseen.
    pub delete_unseen: Vec<String>,
}

impl Policy {
    pub fn protects_data_in(&self, object: &Object) -> bool {
        Data::of(object).is_some_and(|data| !self.delete_data.contains(&data))
    }

    pub(crate) fn objection_to(&self, object: &Arc<Object>, is_root: bool) -> Option<Objection> {
        if marks::is_kept(&object.meta) {
            Some(Objection::Marked { object: object.clone(), is_root })
        } else if self.protects_data_in(object) {
            Some(Objection::Data { object: object.clone(), is_root })
        } else {
            None
        }
    }

    pub fn accepts(&self, gap: &Gap) -> bool {
        self.delete_unseen.iter().any(|name| *name == gap.resource || name == gap.plural())
            || (gap.is_in::<PersistentVolumeClaim>() && self.delete_data.contains(&Data::Volume))
    }
}

/// Why a deletion must not happen. It prints as a reason to keep its root.
#[derive(Clone, Debug)]
pub enum Objection {
    Marked {
        object: Arc<Object>,
        is_root: bool,
    },
    Data {
        object: Arc<Object>,
        is_root: bool,
    },
    /// A keep mark or data may hide in each of these.
    Unseen {
        gaps: Vec<Gap>,
    },
}

impl Objection {
    /// The flag that overrides it, if one does.
    pub fn flag(&self) -> Option<String> {
        match self {
            Self::Marked { .. } => None,
            Self::Data { .. } => Some("--delete-data".into()),
            Self::Unseen { gaps } => {
                Some(format!("--delete-unseen={}", gaps.iter().map(Gap::plural).unique().join(",")))
            }
        }
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = |object: &Object, is_root: bool| {
            if is_root { "it".into() } else { format!("it would take along {object}, which") }
        };
        match self {
            Self::Marked { object, is_root } => {
                write!(f, "{} is marked {}", subject(object, *is_root), marks::KEEP)
            }
            Self::Data { object, is_root } => write!(f, "{} holds data", subject(object, *is_root)),
            Self::Unseen { gaps } => {
                let kinds = crate::text::some_of(gaps.iter().map(|gap| &gap.resource));
                write!(f, "it may take along {kinds}, which could not be listed")
            }
        }?;
        self.flag().map_or(Ok(()), |flag| write!(f, "; pass {flag}"))
    }
}

impl Cascade {
    /// What is shared counts too, as its other owner may go in the same run. What was seen comes
    /// first, since no flag for the unseen would get past it.
    pub fn objection(&self, policy: &Policy) -> Option<Objection> {
        let is_root = |object: &Object| self.link(object.uid()) == Some(Link::Root);
        let at_risk = self.objects().chain(self.shared());
        let seen = at_risk.filter_map(|object| policy.objection_to(object, is_root(object)));
        if let Some(firmest) = seen.min_by_key(|objection| objection.flag().is_some()) {
            return Some(firmest);
        }
        let gaps =
            self.blind_spots_against(policy).filter(|spot| !spot.can_orphan).map(|spot| &spot.gap);
        let gaps = gaps.unique_by(|gap| &gap.resource).cloned().collect_vec();
        (!gaps.is_empty()).then_some(Objection::Unseen { gaps })
    }

    /// For a root that a controller will delete, which will not orphan its dependents for us.
    pub fn without_orphaning(mut self) -> Self {
        self.blind_spots.iter_mut().for_each(|spot| spot.can_orphan = false);
        self
    }

    /// Whether `root` must be deleted without its dependents, so that what we cannot see stays.
    pub fn must_orphan(&self, root: &Object, policy: &Policy) -> bool {
        self.blind_spots_against(policy)
            .any(|spot| spot.can_orphan && spot.owner.uid() == root.uid())
    }

    fn blind_spots_against(&self, policy: &Policy) -> impl Iterator<Item = &BlindSpot> {
        self.blind_spots.iter().filter(|spot| !policy.accepts(&spot.gap))
    }
}
