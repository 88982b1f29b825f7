//! Shapes that nobody tuned to: each is drawn from a seed, and set beside what could have been done.

use std::{f64::consts::TAU, fmt};

use fastrand::Rng;
use muster_policy::Parameters;
use muster_replay::{Model, Report};
use muster_trace::Trace;

use crate::{
    days::{HOUR, MONDAY, arrivals, model, one_in_a_thousand, run, trace},
    nodes::{buffer, on_nodes, told_of_a_surge},
};

struct Drawn {
    name: String,
    trace: Trace,
    model: Model,
    /// For a first surge, the three buffers of the scaler that is told of it.
    told: Option<[f64; 3]>,
}

struct Outcome {
    name: String,
    refused_percent: f64,
    /// Its cost over that of the smallest fixed buffer which refuses no more, or 0.1%.
    over_buffer: f64,
    /// Its refusals and its cost, over the limit's.
    over_limit: Option<[f64; 2]>,
}

fn draw(seed: u64, parameters: &'static Parameters) -> Drawn {
    let mut rng = Rng::with_seed(seed);
    let mut between = |least: f64, most: f64| (least * (most / least).powf(rng.f64())).round();
    let (start_up, node_start_up, per_node) =
        (between(5.0, 90.0), between(45.0, 420.0), between(5.0, 40.0));
    let (has_nodes, has_keys) = (between(1.0, 16.0) > 2.0, between(1.0, 16.0) > 2.0);
    let mut model = Model { seed, has_keys, ..model(parameters, start_up as u64) };
    let mut terms = format!("{start_up} s starts, keys {has_keys}");
    if has_nodes {
        model = on_nodes(model, per_node as u32, node_start_up as u64);
        terms += &format!(", {node_start_up} s nodes of {per_node}");
    }
    let (size, mut told) = (between(10.0, 400.0), None);
    let (name, trace) = match seed % 4 {
        0 => {
            let (times, rise) = (between(2.0, 15.0), between(60.0, 900.0));
            let (to, lead) = (times * size, start_up + if has_nodes { node_start_up } else { 0.0 });
            let usual = |servers: f64, lead: f64| {
                servers * lead / 600.0 + 3.0 * (servers * lead / 600.0).sqrt()
            };
            let steepest = usual(to + (to - size) * 600.0 / rise, start_up);
            told = Some([
                usual(size, start_up),
                steepest.max(0.55 * (to - size) * (lead / rise).min(1.0)),
                usual(to, 1.5 * start_up),
            ]);
            let levels =
                [(0, size), (600, size), (600 + rise as i64, to), (600 + rise as i64 + HOUR, to)];
            (format!("{size} servers rise {times}-fold in {rise} s"), trace(MONDAY, levels))
        }
        1 => {
            let (hours, depth) = (between(3.0, 24.0), between(20.0, 85.0));
            let level = |minute: i64| {
                size * (1.0 - depth / 100.0 * (TAU * minute as f64 / 60.0 / hours).cos())
            };
            let levels = (0..=144).map(|n| (600 * n, level(10 * n)));
            (format!("{size} servers, ±{depth}% in {hours} h"), trace(MONDAY, levels))
        }
        2 => {
            let (lasts, pause, calm) =
                (between(20.0, 600.0), between(300.0, 3600.0), between(1.0, 30.0));
            let rate = size / lasts;
            let periods = [(pause, rate * calm / 100.0), (lasts, rate)].into_iter().cycle();
            let periods = periods.take(2 * (12.0 * HOUR as f64 / (lasts + pause)) as usize);
            (
                format!("{size} matches in {lasts} s, then {calm}% of that for {pause} s"),
                arrivals(periods, 1..=1, seed),
            )
        }
        _ => {
            let (gap, most) = (between(10.0, 900.0), between(2.0, 20.0));
            (
                format!("1 to {most} matches every {gap} s"),
                arrivals([(24.0 * HOUR as f64, 1.0 / gap)], 1..=most as usize, seed),
            )
        }
    };
    Drawn { name: format!("seed {seed}: {name}; {terms}"), trace, model, told }
}

/// In node hours or, with no nodes, in server hours.
fn cost(report: &Report) -> f64 {
    let servers =
        report.ready_server_hours + report.starting_server_hours + report.allocated_server_hours;
    report.node_hours.unwrap_or(servers)
}

fn judge(Drawn { name, trace, model, told }: Drawn) -> Outcome {
    let own = one_in_a_thousand(&trace, &model);
    let sizes = Vec::from_iter((0..128).map(|step| 1.07_f64.powi(step)));
    let fixed = |size: &f64| run(buffer(*size), &trace, &model);
    let enough = sizes
        .partition_point(|size| fixed(size).refused_percent() > own.refused_percent().max(0.1));
    let over_limit = told.map(|told| {
        let limit = run(told_of_a_surge(600, told), &trace, &model);
        // A hundredth of the requests is added to each, or two small counts would have a wild ratio.
        let [mine, least] = [&own, &limit].map(|one| one.refused_percent() + 1.0);
        [mine / least, cost(&own) / cost(&limit)]
    });
    let over_buffer = sizes.get(enough).map_or(0.0, |size| cost(&own) / cost(&fixed(size)));
    Outcome { name, refused_percent: own.refused_percent(), over_buffer, over_limit }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:.2}% refused)", self.name, self.refused_percent)
    }
}

/// Prints the median of each figure, and its worst tenth.
pub fn report(seeds: std::ops::Range<u64>, parameters: &'static Parameters) {
    let all = Vec::from_iter(seeds.map(|seed| judge(draw(seed, parameters))));
    type Figure = fn(&Outcome) -> Option<f64>;
    let figures: [(&str, Figure); 4] = [
        ("Cost, over that of the best fixed buffer in hindsight", |one| Some(one.over_buffer)),
        ("Refused in a first surge, over the limit's", |one| Some(one.over_limit?[0])),
        ("Cost in a first surge, over the limit's", |one| Some(one.over_limit?[1])),
        ("% refused in the other shapes", |one| {
            one.over_limit.is_none().then_some(one.refused_percent)
        }),
    ];
    for (title, figure) in figures {
        let mut each = Vec::from_iter(all.iter().filter_map(|one| Some((figure(one)?, one))));
        each.sort_by(|a, b| b.0.total_cmp(&a.0));
        println!(
            "\n{title}: median {:.2} of {}. The worst tenth:",
            each[each.len() / 2].0,
            each.len()
        );
        each.iter()
            .take(each.len().div_ceil(10))
            .for_each(|(value, one)| println!("{value:8.2}  {one}"));
    }
}
