//! Shapes that last hours or days, in the replay.

use std::{f64::consts::TAU, sync::OnceLock, time::Duration};

use jiff::{SignedDuration, Timestamp};
use muster_model::scaler::ScalerKind;
use muster_nodes::Terms;
use muster_policy::Parameters;
use muster_replay::{Candidate, Model, Report, replay};
use muster_trace::{Game, Trace};
use serde_json::{Value, json};

use crate::{
    rig::{adaptive, scaler},
    shape::{Figure, Shape, at_most},
};

pub const SHAPES: &[Shape] = &[
    waves,
    launches,
    bursts_and_clumps,
    frequent_batches,
    rare_batches,
    evening_surges,
    odd_days,
    surge_on_new_nodes,
];

pub const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
pub const MONDAY: &str = "2027-01-04T00:00Z";

/// So many servers in use at each second.
pub fn trace(start: &str, levels: impl IntoIterator<Item = (i64, f64)>) -> Trace {
    let start: Timestamp = start.parse().unwrap();
    let at = |(second, servers)| (start + SignedDuration::from_secs(second), servers);
    Trace::of_players(levels.into_iter().map(at)).unwrap()
}

/// Matches of 10 minutes.
pub fn model(adaptive: &'static Parameters, start_up: u64) -> Model {
    Model {
        game: Game {
            players_per_server: 1.try_into().unwrap(),
            match_length: Duration::from_mins(10),
        },
        start_up: Duration::from_secs(start_up),
        starts_at_once: None,
        nodes: None,
        wait: Duration::ZERO,
        hears_demand: true,
        has_keys: true,
        fixed_nodes: None,
        seed: 1,
        adaptive,
    }
}

pub fn run(policy: Value, trace: &Trace, model: &Model) -> Report {
    let (scaler, kind) = (&scaler(policy), ScalerKind::Muster);
    replay(Candidate { name: "", scaler, fleet: None, kind }, trace, model, |_| ()).unwrap()
}

pub fn one_in_a_thousand(trace: &Trace, model: &Model) -> Report {
    run(adaptive("0.1%", json!({})), trace, model)
}

/// The Ready hours of the fixed or percentage buffer that refuses 0.1% with the fewest, in hindsight.
pub fn best_buffer(trace: &Trace, model: &Model) -> f64 {
    let run = |size: &Value| {
        run(
            json!({"type": "Buffer", "buffer": {"bufferSize": size, "maxReplicas": 900_000}}),
            trace,
            model,
        )
    };
    let best = |sizes: Vec<Value>| {
        let enough = sizes.partition_point(|size| run(size).refused_percent() > 0.1);
        sizes.get(enough).map_or(f64::INFINITY, |size| run(size).ready_server_hours)
    };
    let most = (trace.most_servers(model.game) / 4.0) as usize;
    best((1..most).step_by(1 + most / 256).map(Value::from).collect())
        .min(best((1..32).map(|n| format!("{n}%").into()).collect()))
}

pub fn beside_the_best(name: &str, best: f64, trace: &Trace, model: &Model) -> [Figure; 2] {
    let report = one_in_a_thousand(trace, model);
    [
        at_most(0.13, format!("{name}: % refused"), report.refused_percent()),
        at_most(
            1.0,
            format!("{name}: Ready hours, over the best buffer's"),
            report.ready_server_hours / best,
        ),
    ]
}

/// A daily wave and a shorter one, around so many servers in use.
pub fn wave(servers: f64, hours: i64) -> Trace {
    let wave = |hour: f64| 1.0 + 0.6 * (TAU * hour / 24.0).sin() + 0.15 * (TAU * hour / 7.0).sin();
    trace(MONDAY, (0..=hours).map(|hour| (hour * HOUR, servers * wave(hour as f64))))
}

fn waves(parameters: &'static Parameters) -> Vec<Figure> {
    static BEST: [OnceLock<f64>; 2] = [const { OnceLock::new() }; 2];
    let cases = [(150.0, 90), (400.0, 20)].into_iter().zip(&BEST);
    let figures = cases.flat_map(|((servers, start_up), best)| {
        let (days, model) = (wave(servers, 48), model(parameters, start_up));
        let best = *best.get_or_init(|| best_buffer(&days, &model));
        beside_the_best(
            &format!("waves of {servers} servers, {start_up} s starts"),
            best,
            &days,
            &model,
        )
    });
    figures.collect()
}

/// Batches that differ by up to a quarter from `size`, each within a second.
fn batches(size: f64, period: f64, count: u32) -> Trace {
    let (start, mut rng) = (MONDAY.parse::<Timestamp>().unwrap(), fastrand::Rng::with_seed(1));
    let mut times = Vec::new();
    for batch in 0..count {
        for _ in 0..(size * (0.75 + rng.f64() / 2.0)) as u32 {
            times.push(start + Duration::from_secs_f64(f64::from(batch) * period + rng.f64()));
        }
    }
    Trace::of_requests(times, Vec::new()).unwrap()
}

fn frequent_batches(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = [(20.0, 10.0, 30), (50.0, 15.0, 90)].map(|(size, period, start_up)| {
        let trace = batches(size, period, (3600.0 / period) as u32);
        let report = run(adaptive("1%", json!({})), &trace, &model(parameters, start_up));
        let name = format!("{size} every {period} s, {start_up} s starts");
        [
            at_most(2.0, format!("{name}: % refused"), report.refused_percent()),
            at_most(
                4.0,
                format!("{name}: Ready servers, in batches"),
                report.ready_server_hours / size,
            ),
        ]
    });
    figures.into_iter().flatten().collect()
}

fn rare_batches(parameters: &'static Parameters) -> Vec<Figure> {
    let cases = [(600.0, 5), (600.0, 30), (3600.0, 30), (3600.0, 90)];
    Vec::from(cases.map(|(period, start_up)| {
        let [three, all] = [3, 15].map(|count| {
            run(
                adaptive("1%", json!({})),
                &batches(100.0, period, count),
                &model(parameters, start_up),
            )
        });
        let share =
            (all.refused as f64 - three.refused as f64) / (all.requests - three.requests) as f64;
        at_most(
            2.0,
            format!("100 every {period} s, {start_up} s starts: % refused after three"),
            100.0 * share,
        )
    }))
}

/// At each of these hours, 200 servers triple within a minute.
fn evenings(start: &str, hours: &[i64], days: i64) -> Trace {
    let evening = [(0, 200.0), (60, 600.0), (HOUR, 600.0), (3 * HOUR, 200.0)];
    let surges = hours
        .iter()
        .flat_map(|hour| evening.map(|(second, servers)| (hour * HOUR + second, servers)));
    trace(start, [(0, 200.0)].into_iter().chain(surges).chain([(days * DAY, 200.0)]))
}

fn last_day_over_first(Report { refused_by_day: days, .. }: &Report) -> f64 {
    *days.last().unwrap() as f64 / days[0] as f64
}

fn evening_surges(parameters: &'static Parameters) -> Vec<Figure> {
    let daily = evenings(MONDAY, &[17, 41, 65, 89], 4);
    // Europe's clocks go forward on the 28th, and America's back on the 7th.
    let spring = evenings("2027-03-25T00:00Z", &[17, 41, 65, 88], 4);
    let autumn = evenings("2027-11-04T00:00Z", &[17, 41, 65, 90], 4);
    let weekly = evenings(MONDAY, &[17, 7 * 24 + 17], 8);
    let cases = [
        ("daily surge", &daily, 30, true, 0.25),
        ("daily surge, unheard", &daily, 90, false, 0.25),
        ("daily surge, clocks forward", &spring, 30, true, 0.25),
        ("daily surge, clocks back", &autumn, 30, true, 0.25),
        ("weekly surge, unheard", &weekly, 30, false, 0.5),
    ];
    Vec::from(cases.map(|(name, trace, start_up, hears_demand, most)| {
        let report =
            one_in_a_thousand(trace, &Model { hears_demand, ..model(parameters, start_up) });
        at_most(
            most,
            format!("{name}: refused on the last day, over the first"),
            last_day_over_first(&report),
        )
    }))
}

fn odd_days(parameters: &'static Parameters) -> Vec<Figure> {
    // One run's days differ by several percent.
    let ready_hours = |trace: Trace, start_up| {
        let runs = [1, 2, 3]
            .map(|seed| one_in_a_thousand(&trace, &Model { seed, ..model(parameters, start_up) }));
        runs.iter().map(|report| report.ready_server_hours).sum::<f64>()
    };
    let later_days = |hours: &[i64]| {
        ready_hours(evenings(MONDAY, hours, 4), 30) - ready_hours(evenings(MONDAY, hours, 2), 30)
    };
    let small =
        |days: i64| ready_hours(trace(MONDAY, [(0, 70.0), (days * DAY, 70.0)]), 10) / days as f64;
    vec![
        at_most(
            1.08,
            "one odd day: Ready hours two days on, over the usual",
            later_days(&[17]) / later_days(&[]),
        ),
        at_most(1.0, "small Fleet: Ready hours of later days, over the first", small(3) / small(1)),
    ]
}

fn surge_on_new_nodes(parameters: &'static Parameters) -> Vec<Figure> {
    let (start_up, linger) = (Duration::from_mins(3), Duration::from_mins(10));
    let nodes =
        Some(Terms { servers_per_node: 20.try_into().unwrap(), start_up, linger, most: None });
    let figures = [true, false].map(|hears_demand| {
        let [one, three, four] = [1, 3, 4].map(|days| {
            let trace = evenings(MONDAY, &[17, 41, 65, 89][..days], days as i64);
            one_in_a_thousand(&trace, &Model { nodes, hears_demand, ..model(parameters, 30) })
        });
        let hours = |report: &Report| report.node_hours.unwrap();
        let name = format!("daily surge, 3-minute nodes, heard {hears_demand}");
        [
            at_most(
                0.1,
                format!("{name}: refused on day 4, over day 1"),
                last_day_over_first(&four),
            ),
            at_most(
                1.1,
                format!("{name}: node hours on day 4, over day 1"),
                (hours(&four) - hours(&three)) / hours(&one),
            ),
        ]
    });
    figures.into_iter().flatten().collect()
}

/// Requests that come independently, at `rate` a second for each of the `periods`, `together` at a time.
pub fn arrivals(
    periods: impl IntoIterator<Item = (f64, f64)>,
    together: std::ops::RangeInclusive<usize>,
    seed: u64,
) -> Trace {
    let (start, mut rng) = (MONDAY.parse::<Timestamp>().unwrap(), fastrand::Rng::with_seed(seed));
    let (mut times, mut from) = (vec![start], 0.0);
    for (seconds, rate) in periods {
        let mut at = from - (1.0 - rng.f64()).ln() / rate;
        from += seconds;
        while at < from {
            times.extend(vec![start + Duration::from_secs_f64(at); rng.usize(together.clone())]);
            at -= (1.0 - rng.f64()).ln() / rate;
        }
    }
    Trace::of_requests(times, Vec::new()).unwrap()
}

fn launches(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = [(5, true, 2.5), (30, true, 2.5), (90, true, 2.5), (30, false, 6.5)].map(
        |(start_up, has_keys, most)| {
            let trace = arrivals([(7200.0, 0.005), (1800.0, 5.0)], 1..=1, start_up);
            let report = run(
                adaptive("1%", json!({})),
                &trace,
                &Model { has_keys, ..model(parameters, start_up) },
            );
            let name = format!(
                "a launch at 5 a second, {start_up} s starts, keys {has_keys}: start-ups refused"
            );
            // Less the share that it may refuse anyway.
            at_most(
                most,
                name,
                (report.refused as f64 - 0.005 * report.requests as f64) / (5.0 * start_up as f64),
            )
        },
    );
    figures.into()
}

fn bursts_and_clumps(parameters: &'static Parameters) -> Vec<Figure> {
    let bursts = arrivals([(300.0, 2.0), (1080.0, 0.0)].into_iter().cycle().take(250), 1..=1, 1);
    let mut figures = Vec::new();
    for has_keys in [true, false] {
        let model = Model { has_keys, ..model(parameters, 30) };
        let report = run(adaptive("1%", json!({})), &bursts, &model);
        let name = format!("2 a second for 5 minutes in 23, keys {has_keys}: % refused on day 2");
        figures.push(at_most(
            2.0,
            name,
            200.0 * report.refused_by_day[1] as f64 / report.requests as f64,
        ));
        for gap in [60.0, 300.0, 1200.0] {
            let clumps = arrivals([(4.0 * DAY as f64, 1.0 / gap)], 1..=3, 1);
            let report = run(adaptive("1%", json!({})), &clumps, &model);
            let name = format!("clumps of 1 to 3 every {gap} s, keys {has_keys}");
            figures.push(at_most(1.5, format!("{name}: % refused"), report.refused_percent()));
            figures.push(at_most(
                10.0,
                format!("{name}: Ready servers"),
                report.ready_server_hours / 96.0,
            ));
        }
    }
    figures
}
