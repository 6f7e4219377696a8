//! Whether an instance was launched from what its Auto Scaling group would launch now.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LaunchTemplateSpecification};

/// None where the group names `$Latest` or `$Default`, which only EC2 can resolve.
pub fn is_outdated(instance: &Instance, group: &AutoScalingGroup) -> Option<bool> {
    if let Some(name) = group.launch_configuration_name() {
        return Some(instance.launch_configuration_name() != Some(name));
    }
    let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    let overrides = mixed.iter().flat_map(|mixed| mixed.overrides());
    let mut templates: Vec<_> =
        overrides.filter_map(|it| it.launch_template_specification()).collect();
    templates.extend(
        group.launch_template().or(mixed.and_then(|it| it.launch_template_specification())),
    );
    templates.first()?;
    let Some(own) = instance.launch_template() else { return Some(true) };
    templates.retain(|template| template.launch_template_id() == own.launch_template_id());
    let number = |template: &LaunchTemplateSpecification| template.version()?.parse::<u64>().ok();
    let versions: Vec<_> = templates.into_iter().map(number).collect::<Option<_>>()?;
    Some(number(own).is_none_or(|own| !versions.contains(&own)))
}

#[cfg(test)]
mod tests {
    use aws_sdk_autoscaling::types::{LaunchTemplate, MixedInstancesPolicy};

    use super::*;

    #[test]
    fn the_template_and_its_version_must_both_be_the_groups() {
        let spec = |id: &str, version: &str| {
            LaunchTemplateSpecification::builder().launch_template_id(id).version(version).build()
        };
        let instance = Instance::builder().launch_template(spec("a", "2")).build();
        let cases = [
            (spec("a", "2"), Some(false)),
            (spec("a", "3"), Some(true)),
            (spec("b", "2"), Some(true)),
            (spec("b", "$Latest"), Some(true)),
            (spec("a", "$Latest"), None),
        ];
        for (wanted, verdict) in cases {
            let plain = AutoScalingGroup::builder().launch_template(wanted.clone());
            let template = LaunchTemplate::builder().launch_template_specification(wanted).build();
            let policy = MixedInstancesPolicy::builder().launch_template(template).build();
            for group in [plain, AutoScalingGroup::builder().mixed_instances_policy(policy)] {
                assert_eq!(is_outdated(&instance, &group.build()), verdict);
            }
        }
    }
}
