//! `kubectl uninstall doctor`: finds what other tools have left broken.

mod examine;
mod findings;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Serialize;
use teardown::cli::{Listing, Session};
use teardown::cluster::Cluster;
use teardown::error::Notice;
use teardown::plan::{Plan, StepId, Subject};
use teardown::text;
use teardown::ui::Table;

use self::findings::{Cure, Finding};
use crate::args::{Args, Doctor, Options};
use crate::sources::Source;
use crate::sources::helm::ReleaseName;
use crate::{planner, survey};

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    subject: Subject,
    problem: String,
    hint: String,
}

pub async fn run(session: &mut Session, args: &Args, doctor: &Doctor) -> Result<()> {
    if args.scope.namespace.is_some() {
        return Err(Notice::new("doctor looks at the whole cluster").hint("leave out -n").usage());
    }
    let cluster = session.connect().await?;
    if doctor.fix {
        let planner = async || treat(&cluster, doctor).await;
        return session.change(&cluster, &doctor.change, Some(&doctor.backup), planner).await;
    }
    let seen = session.read(examine::examine(&cluster)).await?;
    let (findings, warnings) = findings::diagnose(&seen, doctor, Timestamp::now())?;
    let number = findings.len();
    let items: Vec<_> = findings
        .into_iter()
        .map(|it| Item { subject: (&it.object).into(), hint: it.cure.hint(), problem: it.problem })
        .collect();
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

async fn treat(cluster: &Cluster, doctor: &Doctor) -> Result<Plan> {
    let seen = examine::examine(cluster).await?;
    let (findings, warnings) = findings::diagnose(&seen, doctor, Timestamp::now())?;
    let mut plan = Plan::default();
    plan.warnings = warnings;
    plan.when_empty = Some(Notice::new("Nothing that --fix can fix."));
    // Dead webhooks may refuse whatever else is to be done.
    let repaired = plan.join([]);
    for Finding { object, problem, cure } in findings {
        match cure {
            Cure::Repair(step) => {
                let repair = plan.add(step);
                plan.order(repair, repaired);
            }
            Cure::Free(step) => {
                let freed = plan.add(step.after([repaired]));
                plan.add(findings::await_end(&object).after([freed]));
            }
            Cure::Uninstall(release) => {
                if let Some(obstacle) =
                    finish(&mut plan, cluster, &release, doctor, repaired).await?
                {
                    let hint = Cure::Uninstall(release).hint();
                    plan.keep(&object, format!("{problem}; {obstacle}; {hint}"));
                }
            }
            Cure::Advice(hint) => plan.keep(&object, format!("{problem}; {hint}")),
        }
    }
    Ok(plan)
}

/// Adds the rest of a release's uninstall, or returns what blocks it.
async fn finish(
    plan: &mut Plan,
    cluster: &Cluster,
    release: &ReleaseName,
    doctor: &Doctor,
    after: StepId,
) -> Result<Option<String>> {
    let options = Options { finalizers: doctor.finalizers.clone(), ..Options::default() };
    let source = Source::of_release(&release.namespace, &release.name);
    let snapshot = survey::survey(cluster, &source, &options).await?;
    if let Some(blocker) = planner::plan(&snapshot, &options)?.blockers.first() {
        return Ok(Some(blocker.message.replace('\n', " ")));
    }
    planner::add_to(plan, &snapshot, &options, after).map(|()| None)
}
