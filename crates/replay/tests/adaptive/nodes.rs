//! Shapes in which nodes take minutes to come, in the replay.

use std::{f64::consts::TAU, time::Duration};

use muster_model::scaler::{OverflowSpec, ScalerKind};
use muster_nodes::Terms;
use muster_policy::Parameters;
use muster_replay::{Candidate, Model, Report, replay};
use muster_trace::Trace;
use serde_json::{Value, json};

use crate::{
    days::{HOUR, MONDAY, arrivals, model, one_in_a_thousand, run, trace},
    rig::{adaptive, scaler},
    shape::{Figure, Shape, at_most},
};

pub const SHAPES: &[Shape] =
    &[first_surges, smooth_days, week, small_week, bursts_on_slow_nodes, overflow];

pub fn on_nodes(model: Model, servers_per_node: u32, node_start_up: u64) -> Model {
    let (start_up, linger) = (Duration::from_secs(node_start_up), Duration::from_mins(10));
    let servers_per_node = servers_per_node.try_into().unwrap();
    Model { nodes: Some(Terms { servers_per_node, start_up, linger, most: None }), ..model }
}

pub fn buffer(size: f64) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size.ceil() as u32, "maxReplicas": 900_000}})
}

/// A scaler that is told of a surge 10 s after it begins, `after` seconds into Monday. It keeps one buffer
/// before, one for 15 minutes, and one from then on.
pub fn told_of_a_surge(after: i64, [before, during, later]: [f64; 3]) -> Value {
    let monday: jiff::Timestamp = MONDAY.parse().unwrap();
    let from = |seconds: i64, size| {
        let start = monday + jiff::SignedDuration::from_secs(after + seconds);
        json!({"type": "Schedule", "schedule": {"between": {"start": start}, "policy": buffer(size)}})
    };
    json!({"type": "Chain", "chain": [from(910, later), from(10, during), buffer(before)]})
}

/// The servers in use rise tenfold in two minutes, and stay for `hold` seconds.
fn surge(from: f64, hold: i64) -> Trace {
    trace(MONDAY, [(0, from), (600, from), (720, 10.0 * from), (720 + hold, 10.0 * from)])
}

fn first_surges(parameters: &'static Parameters) -> Vec<Figure> {
    let cases = [
        (50.0, 180, true),
        (50.0, 180, false),
        (50.0, 60, true),
        (50.0, 420, true),
        (15.0, 180, true),
        (500.0, 180, true),
    ];
    let figures = cases.map(|(from, node_start_up, has_keys)| {
        let models = [1, 2, 3].map(|seed| {
            on_nodes(Model { seed, has_keys, ..model(parameters, 30) }, 20, node_start_up)
        });
        let sum = |policy: &Value, hold| {
            let reports = models.iter().map(|model| run(policy.clone(), &surge(from, hold), model));
            reports.fold([0.0; 3], |[refused, requests, hours], one| {
                [
                    refused + one.refused as f64,
                    requests + one.requests as f64,
                    hours + one.node_hours.unwrap(),
                ]
            })
        };
        let told = told_of_a_surge(600, [0.8 * from.sqrt() + from / 22.0, 5.0 * from, 1.2 * from]);
        let policy = adaptive("0.1%", json!({}));
        let (own, limit) = (sum(&policy, HOUR), sum(&told, HOUR));
        let (early, late) = (sum(&policy, 900), sum(&policy, 1800));
        let name = format!("{from} servers rise tenfold, {node_start_up} s nodes, keys {has_keys}");
        [
            at_most(1.25, format!("{name}: refused, over the limit's"), own[0] / limit[0]),
            at_most(
                if node_start_up > 300 { 1.25 } else { 1.1 },
                format!("{name}: node hours, over the limit's"),
                own[2] / limit[2],
            ),
            at_most(
                2.0,
                format!("{name}: % refused 15 to 30 minutes on"),
                100.0 * (late[0] - early[0]) / (late[1] - early[1]),
            ),
        ]
    });
    figures.into_iter().flatten().collect()
}

/// Two days, from so many servers in use at night to so many in the evening.
fn days(least: f64, most: f64) -> Trace {
    let level = |hour: i64| least + (most - least) * (1.0 - (TAU * hour as f64 / 24.0).cos()) / 2.0;
    trace(MONDAY, (0..=48).map(|hour| (hour * HOUR, level(hour))))
}

fn smooth_days(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = [1, 2].map(|seed| {
        let (model, trace) =
            (on_nodes(Model { seed, ..model(parameters, 30) }, 20, 180), days(150.0, 1100.0));
        let (own, fixed) = (one_in_a_thousand(&trace, &model), run(buffer(100.0), &trace, &model));
        [
            at_most(
                0.12,
                format!("two smooth days on nodes, seed {seed}: % refused"),
                own.refused_percent(),
            ),
            at_most(
                1.0,
                format!(
                    "the same: node hours, over those of a buffer of 100, which refuses {:.2}%",
                    fixed.refused_percent()
                ),
                own.node_hours.unwrap() / fixed.node_hours.unwrap(),
            ),
        ]
    });
    figures.into_iter().flatten().collect()
}

/// An evening's event is over when it is over: it is no reason to stay large all night.
fn week(parameters: &'static Parameters) -> Vec<Figure> {
    let week = include_bytes!("../../../../examples/sizing/players.csv");
    let trace = Trace::read(&week[..], &Default::default()).unwrap();
    let mut model = model(parameters, 30);
    model.game.players_per_server = 10.try_into().unwrap();
    let plain = one_in_a_thousand(&trace, &model);
    let model = on_nodes(model, 20, 180);
    let (own, fixed) = (one_in_a_thousand(&trace, &model), run(buffer(50.0), &trace, &model));
    vec![
        at_most(0.1, "the example week: % refused", plain.refused_percent()),
        at_most(3200.0, "the same: Ready hours", plain.ready_server_hours),
        at_most(0.25, "the same on nodes: % refused", own.refused_percent()),
        at_most(
            1.01,
            "the same: node hours, over those of a buffer of 50",
            own.node_hours.unwrap() / fixed.node_hours.unwrap(),
        ),
    ]
}

fn small_week(parameters: &'static Parameters) -> Vec<Figure> {
    let week = include_bytes!("../../../../examples/sizing/players.csv");
    let mut model = on_nodes(model(parameters, 60), 5, 180);
    model.game.players_per_server = 100.try_into().unwrap();
    let report = one_in_a_thousand(&Trace::read(&week[..], &Default::default()).unwrap(), &model);
    vec![
        at_most(
            200.0,
            "a small Fleet's week on small nodes: servers at the peak",
            report.peak_servers as f64,
        ),
        at_most(0.5, "the same: % refused", report.refused_percent()),
    ]
}

fn bursts_on_slow_nodes(parameters: &'static Parameters) -> Vec<Figure> {
    let bursts = arrivals([(1500.0, 0.05), (120.0, 0.8)].into_iter().cycle().take(210), 1..=1, 1);
    let report = one_in_a_thousand(&bursts, &on_nodes(model(parameters, 10), 10, 240));
    vec![at_most(
        0.5,
        "bursts that nodes come too late for: % refused on day 2",
        200.0 * report.refused_by_day[1] as f64 / report.requests as f64,
    )]
}

/// With 12 fixed nodes, and a costly pool for the rest.
pub fn with_overflow(policy: Value, trace: &Trace, model: Model) -> Report {
    let mut scaler = scaler(policy);
    scaler.spec.overflow = vec![OverflowSpec { fleet_name: "cloud".into(), max_replicas: 1000 }];
    let model = Model { fixed_nodes: 12.try_into().ok(), ..on_nodes(model, 20, 180) };
    let candidate = Candidate { name: "", scaler: &scaler, fleet: None, kind: ScalerKind::Muster };
    replay(candidate, trace, &model, |_| ()).unwrap()
}

fn overflow(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = [240, 5000].map(|most| {
        let mut policy = adaptive("0.1%", json!({}));
        policy["adaptive"]["maxReplicas"] = most.into();
        let (trace, model) = (days(90.0, 260.0), model(parameters, 30));
        let report = with_overflow(policy, &trace, model);
        let name = format!("overflow from 240 fixed places, with a maximum of {most}");
        [
            at_most(0.12, format!("{name}: % refused"), report.refused_percent()),
            at_most(
                64.0,
                format!("{name}: costly node hours"),
                report.overflow_node_hours.unwrap(),
            ),
        ]
    });
    figures.into_iter().flatten().collect()
}
