//! The names of Google's resources, as flags, provider ids and answers give them. Every part is
//! checked, as it goes into the paths of requests.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

const HOSTS: [&str; 3] = ["www.googleapis.com", "content.googleapis.com", "compute.googleapis.com"];

/// A project may have a domain: `example.com:name`.
fn is_name(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:".contains(letter))
}

/// The parts of `projects/P/SCOPE/L/KIND/N`, wherever in a URL that begins.
fn parts(url: &str) -> Option<[&str; 5]> {
    let mut segments = url.split('/').skip_while(|segment| *segment != "projects").skip(1);
    let parts: [&str; 5] = segments.next_array()?;
    if segments.next().is_none() && parts.into_iter().all(is_name) { Some(parts) } else { None }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    Zone(String),
    Region(String),
}

impl Location {
    pub fn name(&self) -> &str {
        let (Self::Zone(name) | Self::Region(name)) = self;
        name
    }
}

/// A managed instance group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MigName {
    pub project: String,
    pub location: Location,
    pub name: String,
}

impl MigName {
    pub fn in_url(url: &str) -> Option<Self> {
        let [project, scope, place, kind, name] = parts(url)?;
        let location = match scope {
            _ if !["instanceGroups", "instanceGroupManagers"].contains(&kind) => return None,
            "zones" => Location::Zone(place.into()),
            "regions" => Location::Region(place.into()),
            _ => return None,
        };
        Some(Self { project: project.into(), location, name: name.into() })
    }
}

impl fmt::Display for MigName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { project, location, name } = self;
        let scope = if matches!(location, Location::Zone(_)) { "zones" } else { "regions" };
        write!(f, "projects/{project}/{scope}/{}/instanceGroupManagers/{name}", location.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceName {
    pub project: String,
    pub zone: String,
    pub name: String,
}

impl InstanceName {
    pub fn in_provider_id(id: &str) -> Option<Self> {
        Self::new(id.strip_prefix("gce://")?.split('/').collect_array()?)
    }

    pub fn in_url(url: &str) -> Option<Self> {
        let [project, "zones", zone, "instances", name] = parts(url)? else { return None };
        Self::new([project, zone, name])
    }

    fn new(parts: [&str; 3]) -> Option<Self> {
        let [project, zone, name] = parts.map(Into::into);
        if parts.into_iter().all(is_name) { Some(Self { project, zone, name }) } else { None }
    }

    /// The name without its random suffix.
    pub fn prefix(&self) -> Option<String> {
        self.name.rsplit_once('-').map(|(prefix, _)| prefix.into())
    }

    pub fn provider_id(&self) -> String {
        format!("gce://{}/{}/{}", self.project, self.zone, self.name)
    }
}

/// A GKE cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GkeClusterName {
    /// `projects/P/locations/L`.
    pub parent: String,
    name: String,
}

impl GkeClusterName {
    pub fn new(parts @ [project, location, name]: [&str; 3]) -> Option<Self> {
        let parent = format!("projects/{project}/locations/{location}");
        let name = name.into();
        if parts.into_iter().all(is_name) { Some(Self { parent, name }) } else { None }
    }

    pub fn in_url(url: &str) -> Option<Self> {
        let [project, "locations", location, "clusters", name] = parts(url)? else { return None };
        Self::new([project, location, name])
    }

    /// As gcloud names contexts.
    pub fn in_context(context: &str) -> Option<Self> {
        Self::new(context.strip_prefix("gke_")?.split('_').collect_array()?)
    }
}

impl fmt::Display for GkeClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/clusters/{}", self.parent, self.name)
    }
}

/// `--group MIN:MAX:URL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    pub min: usize,
    pub max: usize,
    pub mig: MigName,
}

impl FromStr for Declared {
    type Err = String;

    fn from_str(spec: &str) -> Result<Self, String> {
        let [min, max, url] = spec.splitn(3, ':').collect_array().ok_or("expected MIN:MAX:URL")?;
        let number = |what, text: &str| {
            text.parse().map_err(|_| format!("the {what} {text:?} is not a number of nodes"))
        };
        let (min, max) = (number("minimum", min)?, number("maximum", max)?);
        if max < min {
            return Err(format!("the maximum {max} is below the minimum {min}"));
        }
        let path = HOSTS.iter().find_map(|host| url.strip_prefix(&format!("https://{host}/")));
        let path =
            path.ok_or_else(|| format!("the URL must be https, on {}", HOSTS.join(" or ")))?;
        let mig = path.strip_prefix("compute/v1/").filter(|path| path.starts_with("projects/"));
        let mig = mig.and_then(MigName::in_url).ok_or(
            "the URL's path must be /compute/v1/projects/PROJECT/zones/ZONE/instanceGroups/NAME, \
             or the same with regions/REGION",
        )?;
        Ok(Self { min, max, mig })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BASE: &str = "https://www.googleapis.com/compute/v1/projects";

    #[test]
    fn every_form_of_url_names_the_same_group() {
        let kinds = ["instanceGroups", "instanceGroupManagers"];
        for (host, kind) in HOSTS.iter().cartesian_product(kinds) {
            let spec = format!("0:3:https://{host}/compute/v1/projects/a.com:p/regions/r/{kind}/n");
            let Declared { min, max, mig } = spec.parse().unwrap();
            assert_eq!((min, max), (0, 3));
            assert_eq!(mig.to_string(), "projects/a.com:p/regions/r/instanceGroupManagers/n");
        }
    }

    #[test]
    fn a_bad_spec_names_its_faulty_part() {
        for (spec, part) in [
            ("1:2".into(), "MIN:MAX:URL"),
            (format!("-1:2:{BASE}/p/zones/z/instanceGroups/n"), "minimum \"-1\""),
            (format!("1:x:{BASE}/p/zones/z/instanceGroups/n"), "maximum \"x\""),
            (format!("3:2:{BASE}/p/zones/z/instanceGroups/n"), "below the minimum"),
            ("1:2:https://www.googleapis.com.example/compute/v1/".into(), "must be https"),
            (format!("1:2:{BASE}/p/zones/z/instances/n"), "path"),
            (format!("1:2:{BASE}/p/zones/z/instanceGroups/"), "path"),
            (format!("1:2:{BASE}/p/zones/../instanceGroups/n"), "path"),
            (format!("1:2:{BASE}/p/zones/z/instanceGroups/n?x"), "path"),
        ] {
            assert!(spec.parse::<Declared>().unwrap_err().contains(part), "{spec}");
        }
    }

    #[test]
    fn other_provider_ids_are_not_ours() {
        for id in ["", "gce", "gce://", "gce://p/z", "gce:///z/n", "gce://p/z/n/x", "aws:///z/i-1"]
        {
            assert_eq!(InstanceName::in_provider_id(id), None, "{id}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_spec_gives_sound_limits_and_a_plain_path_or_an_error(
            limits in "(0|7|-|\\+|:| |é|99999999999999999999){0,3}:[0-9]{0,2}",
            path in "(/p|/zones/z|/regions/r|/instanceGroups/n|/projects|/|\\.\\.|%2F|#|é){0,2}(/zones/z/instanceGroups/n)?",
        ) {
            match format!("{limits}:{BASE}{path}").parse() {
                Ok(Declared { min, max, mig }) => {
                    prop_assert!(min <= max && mig.to_string().split('/').all(is_name));
                }
                Err(why) => prop_assert!(["minimum", "maximum", "URL"].iter().any(|part| why.contains(part))),
            }
        }

        #[test]
        fn a_cluster_that_a_context_names_reads_back_from_its_path(context in "gke(_[a-c][a-c./é-]{0,2}){2,4}|\\PC{0,8}") {
            if let Some(cluster) = GkeClusterName::in_context(&context) {
                prop_assert_eq!(GkeClusterName::in_url(&cluster.to_string()), Some(cluster));
            }
        }

        #[test]
        fn what_is_accepted_reads_back_the_same(parts in prop::array::uniform3("[a-z][a-z.:/?é-]{0,3}|\\PC{0,3}")) {
            let [project, zone, name] = &parts;
            let id = format!("gce://{project}/{zone}/{name}");
            if let Some(instance) = InstanceName::in_provider_id(&id) {
                prop_assert_eq!(instance.provider_id(), id);
            }
            match format!("0:1:{BASE}/{project}/zones/{zone}/instanceGroups/{name}").parse() {
                Ok(Declared { mig, .. }) => prop_assert_eq!(MigName::in_url(&mig.to_string()), Some(mig)),
                Err(why) => prop_assert!(why.contains("path")),
            }
        }
    }
}
