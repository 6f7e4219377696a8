use itertools::Itertools;
use proptest::prelude::*;
use serde_json::json;

use super::Truth::{False, True, Unknown};
use super::*;

const RESTART: &str = SuggestionStatus::RESTART_REASON;

#[derive(Clone, Copy, Debug)]
enum Mark {
    Created,
    Ready(Truth),
    Running(Truth),
    Succeeded,
    Failed,
}
use Mark::*;

fn apply(status: &mut SuggestionStatus, (mark, reason): (Mark, &str), second: usize) {
    let at = Timestamp::new(second as i64, 999).expect("a time");
    let cause = Cause { reason, message: &format!("m{second}"), at };
    match mark {
        Created => status.mark_created(cause),
        Ready(truth) => status.mark_deployment_ready(truth, cause),
        Running(truth) => status.mark_running(truth, cause),
        Succeeded => status.mark_succeeded(cause),
        Failed => status.mark_failed(cause),
    }
}

/// The nth mark is made at second n, with the message `mn`.
fn after(marks: &[(Mark, &str)]) -> SuggestionStatus {
    let mut status = SuggestionStatus::default();
    marks.iter().enumerate().for_each(|(second, mark)| apply(&mut status, *mark, second));
    status
}

/// Each as `type=status reason/message updated/transitioned`.
fn shown(status: &SuggestionStatus) -> Vec<String> {
    let second = |time: Option<Timestamp>| time.expect("a time").as_second();
    let line = |it: &Condition| {
        let (updated, moved) = (second(it.last_update_time), second(it.last_transition_time));
        format!("{}={:?} {}/{} {updated}/{moved}", it.r#type, it.status, it.reason, it.message)
    };
    status.conditions.0.iter().map(line).collect()
}

#[test]
fn transitions_have_katibs_side_effects_order_and_times() {
    let check = |marks: &[(Mark, &str)], expected: &[&str]| {
        assert_eq!(shown(&after(marks)), expected, "{marks:?}");
    };
    check(&[(Created, "a"), (Created, "a")], &["Created=True a/m0 0/0"]);
    check(
        &[(Ready(False), "a"), (Created, "c"), (Ready(False), "b")],
        &["Created=True c/m1 1/1", "DeploymentReady=False b/m2 2/0"],
    );
    check(&[(Ready(False), "a"), (Ready(True), "a")], &["DeploymentReady=True a/m1 1/1"]);
    check(&[(Succeeded, "s")], &["Succeeded=True s/m0 0/0"]);
    check(
        &[(Ready(False), "a"), (Running(True), "b"), (Succeeded, "s")],
        &[
            "Running=False Suggestion is succeeded/Suggestion is not running 2/2",
            "DeploymentReady=False Suggestion is succeeded/Deployment is not ready 2/0",
            "Succeeded=True s/m2 2/2",
        ],
    );
    check(
        &[(Running(True), "a"), (Succeeded, "s"), (Running(False), RESTART)],
        &["Running=False Experiment is restarting/m2 2/1"],
    );
    check(
        &[(Running(True), "a"), (Failed, "f")],
        &["Running=False a/m0 1/1", "Failed=True f/m1 1/1"],
    );
    check(&[(Failed, "f"), (Succeeded, "s")], &["Failed=True f/m0 0/0", "Succeeded=True s/m1 1/1"]);
}

#[test]
fn each_stage_of_a_life_has_its_state() {
    let life = [
        ((Ready(False), "a"), "Pending", false),
        ((Created, "a"), "Created", false),
        ((Ready(True), "a"), "DeploymentReady", false),
        ((Running(True), RESTART), "Running", false),
        ((Succeeded, "a"), "Succeeded", true),
        ((Running(Unknown), RESTART), "Created", false),
        ((Running(False), RESTART), "Restarting", false),
        ((Failed, "a"), "Failed", true),
    ];
    let mut status = SuggestionStatus::default();
    for (mark, state, completed) in life {
        apply(&mut status, mark, 0);
        assert_eq!((status.state(), status.is_completed()), (state, completed), "{mark:?}");
    }
}

#[test]
fn it_reads_and_writes_the_apis_form() {
    let read = |value| serde_json::from_value::<SuggestionStatus>(value).unwrap();
    assert_eq!(read(json!({"conditions": null})), read(json!({"suggestionCount": 3})));
    let bare = json!({"type": "Created", "status": "True", "lastUpdateTime": null});
    assert!(read(json!({"conditions": [bare]})).is_created());

    let time = "1970-01-01T00:00:00Z";
    let written = json!({"type": "Created", "status": "True", "reason": "a", "message": "m0",
        "lastUpdateTime": time, "lastTransitionTime": time});
    assert_eq!(json!(after(&[(Created, "a")])), json!({"conditions": [written]}));
}

fn any_mark() -> impl Strategy<Value = (Mark, &'static str)> {
    let with_truth = [True, False, Unknown].into_iter().flat_map(|it| [Ready(it), Running(it)]);
    let marks = with_truth.chain([Created, Succeeded, Failed]).collect_vec();
    (prop::sample::select(marks), prop::sample::select(vec!["a", "b", RESTART]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_history_keeps_the_rules(history in prop::collection::vec(any_mark(), 0..20), last in any_mark()) {
        let before = after(&history);
        let mut status = before.clone();
        apply(&mut status, last, 100);

        let conditions = &status.conditions.0;
        prop_assert!(conditions.iter().map(|it| &it.r#type).all_unique());
        prop_assert!(conditions.is_sorted_by_key(|it| it.last_update_time));
        for new in conditions {
            let same = before.conditions.get(&new.r#type).filter(|old| old.status == new.status);
            let expected = same.map_or(Timestamp::from_second(100).ok(), |old| old.last_transition_time);
            prop_assert_eq!(new.last_transition_time, expected);
        }
        prop_assert!(!(status.is_succeeded() && status.is_running()));
        prop_assert!(status.is_failed() || !before.is_failed());

        let mut repeated = status.clone();
        apply(&mut repeated, last, 200);
        prop_assert_eq!(&repeated, &status);
        prop_assert_eq!(serde_json::from_value::<SuggestionStatus>(json!(status)).unwrap(), status);
    }
}
