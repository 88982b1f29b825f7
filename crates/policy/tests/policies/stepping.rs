//! What the step does with a policy's verdict: its pace, its writes, and the answer to a review.

use std::time::{Duration, Instant};

use muster_model::{FleetStatus, State::*, scaler::ScalerStatus};
use muster_policy::*;

use super::*;

/// A scaler whose policy asks for as many servers as are Allocated.
struct Stepper {
    scaler: Scaler,
    scaling: Scaling,
    fleet: Fleet,
    cache: Cache,
    origin: Now,
}

impl Stepper {
    fn new(sync: u32, scale_down: Value, size: i32) -> Self {
        let more = json!({"sync": {"fixedInterval": {"seconds": sync}}, "scaleDown": scale_down});
        Self {
            scaler: scaler(buffer(0, 0, 100), more),
            scaling: Scaling::default(),
            fleet: Fleet { replicas: size, ..Fleet::default() },
            cache: Cache::Fresh,
            origin: Now { instant: Instant::now(), time: Timestamp::UNIX_EPOCH },
        }
    }

    fn at(&self, second: u64) -> Now {
        self.origin.after(Duration::from_secs(second))
    }

    fn step(&mut self, second: u64, target: i32) -> Step {
        let situation = Situation {
            fleet: &self.fleet,
            status: &FleetStatus { allocated_replicas: target, ..FleetStatus::default() },
            servers: &[],
            servers_are_guessed: false,
            members: &[],
            terms: None,
            nodes: &Default::default(),
            node_load: &|_| 0,
            demand: &FleetDemand::default(),
            knowledge: &Knowledge::default(),
        };
        let (scaler, answers, now) = (&self.scaler, &Answers::new(), self.at(second));
        let asker = Asker::Scaler { scaler, other_scaler: None, answers, cache: self.cache };
        self.scaling.step(Observation { asker, situation: Some(situation) }, now)
    }

    fn set_size(&mut self, size: i32, manager: &str) {
        self.fleet.replicas = size;
        self.fleet.sized_by = Some(manager.into());
        self.fleet.meta.version.0 += 1;
    }

    /// A step whose write succeeds.
    fn act(&mut self, second: u64, target: i32) -> Step {
        let (mut step, now) = (self.step(second, target), self.at(second).instant);
        if let Some(resize) = step.resize {
            self.set_size(resize.to, "muster-autoscaler");
            self.scaling.written(&mut step, Written::Stored(self.fleet.meta.version), now);
        }
        assert_eq!(
            step.wake_at.is_some_and(|at| at > now),
            self.fleet.replicas > target || self.cache != Cache::Fresh
        );
        step
    }

    fn told(&self, step: Step) -> (ScalerStatus, Vec<Notice>) {
        let (outcome, before) = (step.outcome.unwrap(), &self.scaler.status);
        let status = outcome.status(&self.scaler, before, self.origin.time);
        let notices = outcome.notices(&self.scaler, before, &status);
        (status, notices)
    }
}

/// The sizes that a Fleet of `start` servers takes when given each target at its second.
fn sizes(sync: u32, scale_down: Value, start: i32, targets: &[(u64, i32)]) -> Vec<i32> {
    let mut stepper = Stepper::new(sync, scale_down, start);
    Vec::from_iter(targets.iter().map(|&(second, target)| {
        stepper.act(second, target);
        stepper.fleet.replicas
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

#[test]
fn a_shrink_whose_reply_was_lost_counts_as_a_step_and_a_refused_one_does_not() {
    let mut stepper = Stepper::new(30, json!({"maxStep": 4}), 20);
    let mut step = stepper.step(0, 3);
    stepper.scaling.written(&mut step, Written::Refused("403".into()), stepper.origin.instant);
    let (mut step, now) = (stepper.step(1, 3), stepper.at(1).instant);
    assert_eq!(step.resize.unwrap().to, 16);
    stepper.scaling.written(&mut step, Written::Unknown("timed out".into()), now);
    stepper.set_size(16, "muster-autoscaler");
    assert_eq!([2, 30].map(|second| stepper.step(second, 3).resize), [None, None]);
    assert_eq!(stepper.step(31, 3).resize.unwrap().to, 12);
}

#[test]
fn after_a_lost_reply_the_next_write_names_the_version_that_it_saw() {
    let mut stepper = Stepper::new(30, Value::Null, 5);
    let mut step = stepper.step(0, 20);
    assert_eq!(step.resize.unwrap().only_if, None);
    stepper.scaling.written(&mut step, Written::Unknown("cut".into()), stepper.origin.instant);
    assert_eq!(stepper.step(1, 6).resize.unwrap().only_if, Some(stepper.fleet.meta.version));
}

#[test]
fn a_size_that_a_restore_of_the_cluster_undid_is_written_again() {
    let mut stepper = Stepper::new(30, Value::Null, 10);
    stepper.fleet.meta.version.0 = 9000;
    stepper.act(0, 30);
    stepper.fleet.replicas = 10;
    stepper.fleet.meta.version.0 = 500;
    assert_eq!(stepper.step(1, 30).resize, Some(Resize { from: 10, to: 30, only_if: None }));
}

#[test]
fn a_new_leader_does_not_take_a_step_straight_after_the_last_leaders() {
    let mut stepper = Stepper::new(30, json!({"maxStep": 4}), 16);
    stepper.scaler.status.observed_generation = stepper.scaler.meta.generation;
    assert_eq!(stepper.step(0, 3).resize, None);
    assert_eq!(stepper.step(30, 3).resize.unwrap().to, 12);
}

#[test]
fn a_stall_while_deciding_is_not_followed_by_a_longer_rest() {
    let step = Stepper::new(30, Value::Null, 5).step(0, 5);
    assert_eq!(step.rest(Duration::from_millis(5)), Duration::from_millis(50));
    assert_eq!(step.rest(Duration::from_secs(3)), Duration::from_secs(1));
}

#[test]
fn a_stale_cache_can_grow_a_fleet_but_is_not_called_able_to_scale() {
    let mut stepper = Stepper::new(30, Value::Null, 5);
    stepper.cache = Cache::Stale;
    let step = stepper.act(0, 8);
    assert!(step.resize.unwrap().only_if.is_some());
    let (status, notices) = stepper.told(step);
    assert_eq!((status.able_to_scale, status.conditions[0].reason.as_str()), (false, "StaleCache"));
    assert_eq!(notices[0].reason, "StaleCache");
}

#[test]
fn a_writer_that_keeps_resetting_the_size_is_named_but_not_at_every_reset() {
    let mut stepper = Stepper::new(30, Value::Null, 2);
    stepper.act(0, 9);
    let warnings = [180, 360, 540, 1080, 9000].map(|second| {
        stepper.set_size(2, "argocd-controller");
        let step = stepper.act(second, 9);
        stepper.told(step).1.pop()
    });
    assert_eq!(warnings.each_ref().map(Option::is_some), [false, true, false, true, false]);
    let Notice { warning, reason, message } = warnings[1].as_ref().unwrap();
    assert_eq!((*warning, *reason), (true, "SizeOverwritten"));
    assert!(message.starts_with("the field manager \"argocd-controller\" keeps"), "{message}");
}

/// The answer to a review of `truth`, when the watch shows `cached`.
fn review(spec: &Value, truth: &World, cached: &World) -> i32 {
    let servers = Vec::from_iter(&cached.servers);
    let situation = Situation {
        fleet: &cached.fleet,
        status: &cached.fleet.count(&cached.servers),
        servers: &servers,
        servers_are_guessed: false,
        members: &[],
        terms: None,
        nodes: &Default::default(),
        node_load: &|_| 0,
        demand: &cached.demand,
        knowledge: &Knowledge::default(),
    };
    let (policy, counts) = (&policy(spec.clone()), &truth.fleet.count(&truth.servers));
    let observation =
        Observation { asker: Asker::Review { policy, counts }, situation: Some(situation) };
    let now = Now { instant: Instant::now(), time: Timestamp::UNIX_EPOCH };
    match Scaling::default().step(observation, now).outcome.unwrap() {
        Evaluation::Sized(sizing) => sizing.to(),
        Evaluation::Idle { size, .. } => size,
        _ => panic!("no size"),
    }
}

#[test]
fn a_hung_watch_never_lowers_what_a_reviews_own_counts_call_for() {
    let mut cached = World::sized(0, 100, &[(3, Ready, 0)]);
    let plain = counter(300, 0, 10_000);
    let selective = with(plain.clone(), "selector", json!({}));
    let idle = schedule(json!({"start": "2100-01-01T00:00:00Z"}), json!({}));
    let topped_up = World::sized(0, 100, &[(20, Allocated, 100), (3, Ready, 0)]);
    for spec in [&plain, &selective, &with(plain.clone(), "partySize", 5)] {
        let full = World::sized(0, 100, &[(20, Allocated, 100)]);
        assert_eq!(
            [&full, &topped_up].map(|truth| review(spec, truth, &cached)),
            [23, 23],
            "{spec}"
        );
    }
    assert_eq!(review(&idle, &topped_up, &cached), 23);
    cached.demand.requests = 1;
    assert_eq!(review(&buffer(3, 0, 100), &World::of(&[(23, Allocated, 0)]), &cached), 27);
}

#[test]
fn a_watch_that_is_level_with_the_review_keeps_a_size_below_the_count_of_servers() {
    let mut surging = World::of(&[(12, Ready, 0)]);
    surging.fleet.status = surging.fleet.count(&surging.servers);
    surging.fleet.replicas = 10;
    let idle = schedule(json!({"start": "2100-01-01T00:00:00Z"}), json!({}));
    assert_eq!(review(&idle, &surging, &surging), 10);
}
