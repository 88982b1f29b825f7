use std::time::{Duration, Instant};

use muster_policy::{Damper, Plan};

use super::*;

/// The sizes that a Fleet of `start` servers takes when given each target at its second.
fn sizes(sync: u32, scale_down: Value, start: i32, targets: &[(u64, i32)]) -> Vec<i32> {
    let sync = json!({"fixedInterval": {"seconds": sync}});
    let spec =
        json!({"fleetName": "f", "policy": buffer(1, 0, 1), "sync": sync, "scaleDown": scale_down});
    let plan = Plan::new(&serde_json::from_value(spec).unwrap()).unwrap();
    let (mut damper, mut current, origin) = (Damper::default(), start, Instant::now());
    Vec::from_iter(targets.iter().map(|&(second, target)| {
        let now = origin + Duration::from_secs(second);
        let damped = damper.damp(&plan, current, target, now);
        assert_eq!(damped.held.is_some_and(|(_, until)| until > now), damped.replicas > target);
        if damped.replicas < current {
            damper.shrunk(&plan, now);
        }
        current = damped.replicas;
        current
    }))
}

#[test]
fn growth_is_at_once_and_shrinking_once_a_sync() {
    let targets = [(0, 8), (1, 7), (2, 9), (3, 6), (29, 5), (30, 5), (31, 4), (59, 4), (60, 4)];
    assert_eq!(sizes(30, Value::Null, 10, &targets), [8, 8, 9, 9, 9, 5, 5, 5, 4]);
}

#[test]
fn a_dip_between_two_beats_changes_nothing() {
    assert_eq!(sizes(30, Value::Null, 10, &[(0, 10), (100, 9), (110, 10), (120, 10)]), [10; 4]);
}

#[test]
fn a_smaller_size_must_stand_for_the_whole_delay() {
    let targets = [(0, 20), (10, 12), (20, 20), (30, 12), (89, 12), (90, 12)];
    assert_eq!(sizes(30, json!({"delay": "60s"}), 0, &targets), [20, 20, 20, 20, 20, 12]);
    let falling = [(0, 20), (1, 15), (30, 10), (61, 10), (89, 10), (90, 10)];
    assert_eq!(sizes(1, json!({"delay": "1m"}), 0, &falling), [20, 20, 20, 15, 15, 10]);
}

#[test]
fn a_new_process_waits_out_the_whole_delay() {
    assert_eq!(sizes(1, json!({"delay": "60s"}), 20, &[(0, 12), (59, 12), (60, 12)]), [20, 20, 12]);
}

#[test]
fn a_step_limit_takes_one_step_a_sync() {
    let targets = [(0, 3), (5, 3), (10, 3), (20, 3), (30, 3)];
    assert_eq!(sizes(10, json!({"maxStep": 4}), 14, &targets), [10, 10, 6, 3, 3]);
    assert_eq!(sizes(10, json!({"maxStep": "25%"}), 14, &targets), [10, 10, 7, 5, 3]);
}
