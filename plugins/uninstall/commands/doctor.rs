//! `kubectl uninstall doctor`: finds what other tools have left broken.

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{BackupFlags, ChangeFlags, Listing, Session};
use teardown::plan::{Subject, Table};
use teardown::text;

use super::uninstall;
use crate::model::{DoctorOptions, Options};
use crate::plan::doctor::{self, Finding, Fix};
use crate::survey::{self, Target};

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    subject: Subject,
    problem: String,
    hint: String,
}

pub async fn report(session: &mut Session, options: &DoctorOptions) -> Result<()> {
    let cluster = session.connect().await?;
    let health = session.read(survey::doctor::read(&cluster, options.namespace.as_deref())).await?;
    let (findings, warnings) = doctor::diagnose(&health, options, Timestamp::now())?;
    let number = findings.len();
    let item = |Finding { object, problem, fix }| Item {
        subject: (&object).into(),
        problem,
        hint: fix.hint(),
    };
    let items: Vec<_> = findings.into_iter().map(item).collect();
    let rows = items.iter().map(|Item { subject, problem, hint }| {
        let namespace = subject.namespace.clone().unwrap_or_default();
        [namespace, subject.kind.clone(), subject.name.clone(), problem.clone(), hint.clone()]
    });
    let tables = vec![Table::new(&["NAMESPACE", "KIND", "NAME", "PROBLEM", "WAY OUT"]).rows(rows)];
    session.list(Listing { items, tables, warnings, when_empty: "No problems found.".into() })?;
    if number > 0 {
        bail!("found {}", text::count(number, "problem"));
    }
    Ok(())
}

pub async fn fix(
    session: &mut Session,
    options: &DoctorOptions,
    change: &ChangeFlags,
    backup: &BackupFlags,
) -> Result<()> {
    let cluster = session.connect().await?;
    let uninstalling =
        Options { remove_finalizers: options.remove_finalizers.clone(), ..Options::default() };
    let planner = async || {
        let health = survey::doctor::read(&cluster, options.namespace.as_deref()).await?;
        let (findings, warnings) = doctor::diagnose(&health, options, Timestamp::now())?;
        let mut stuck = Vec::new();
        for finding in &findings {
            if let Fix::Uninstall(release) = &finding.fix {
                let target = Target::of_release(release.clone()).into();
                stuck.extend(uninstall::read(&cluster, &[target], &uninstalling).await?);
            }
        }
        doctor::plan((findings, warnings), &stuck, &uninstalling)
    };
    session.change(&cluster, change, Some(backup), planner).await
}
