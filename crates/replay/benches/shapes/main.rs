//! Adaptive on every shape of demand; and, with `-- ablate`, what fails without each of its parameters.
//! A parameter's name gives every figure without that one. `-- drawn` draws 120 shapes at random, from `SEED` on.
//!
//! `TRACE` names a CSV of a real game's players over many years, to add parts of it as shapes.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[path = "../../tests/adaptive/days.rs"]
mod days;
mod drawn;
#[path = "../../tests/adaptive/minutes.rs"]
mod minutes;
#[path = "../../tests/adaptive/nodes.rs"]
mod nodes;
#[path = "../../tests/adaptive/rig.rs"]
mod rig;
#[path = "../../tests/adaptive/shape.rs"]
mod shape;

use std::{sync::LazyLock, thread, time::Duration};

use muster_policy::Parameters;
use muster_replay::Model;
use muster_trace::Trace;
use shape::Figure;

const NEVER: f64 = 1e9;
const USUAL: Parameters = Parameters::USUAL;
static WITHOUT: [(&str, Parameters); 20] = [
    ("peak_deviations", Parameters { peak_deviations: 0.0, ..USUAL }),
    ("jump", Parameters { jump: NEVER, ..USUAL }),
    ("most_of_served", Parameters { most_of_served: 1000.0, ..USUAL }),
    ("waiters_take_within", Parameters { waiters_take_within: 0.0, ..USUAL }),
    ("absent_bursts", Parameters { absent_bursts: NEVER, ..USUAL }),
    ("most_burst_effect", Parameters { most_burst_effect: NEVER, ..USUAL }),
    ("longest_pause", Parameters { longest_pause: 0.0, ..USUAL }),
    ("most_burst_growth", Parameters { most_burst_growth: NEVER, ..USUAL }),
    ("pauses_until_over", Parameters { pauses_until_over: NEVER, ..USUAL }),
    ("most_of_last_span", Parameters { most_of_last_span: 1000.0, ..USUAL }),
    ("most_growth", Parameters { most_growth: 0.0, ..USUAL }),
    ("refused_again", Parameters { refused_again: 1.0, ..USUAL }),
    ("unmet_by_free_room", Parameters { unmet_by_free_room: 0.0, ..USUAL }),
    ("trust_in_a_guess", Parameters { trust_in_a_guess: 0.0, ..USUAL }),
    ("surge", Parameters { surge: NEVER, ..USUAL }),
    ("longest_node_wait", Parameters { longest_node_wait: 0.0, ..USUAL }),
    ("most_of_mean_start", Parameters { most_of_mean_start: NEVER, ..USUAL }),
    ("least_change", Parameters { least_change: NEVER, ..USUAL }),
    ("shortest_stall", Parameters { shortest_stall: NEVER, ..USUAL }),
    ("margin_gain", Parameters { margin_gain: 0.0, ..USUAL }),
];

/// Traces that take too long for a test, each with its name, its model and the best buffer's Ready hours.
static LONG: LazyLock<Vec<(String, Trace, Model, f64)>> = LazyLock::new(|| {
    let mut traces = vec![("waves of 9000 servers".to_owned(), days::wave(9000.0, 24), 1, 90)];
    if let Some(path) = std::env::var_os("TRACE") {
        let whole = Trace::read(std::fs::File::open(path).unwrap(), &Default::default()).unwrap();
        for (first, days, players, start_up) in
            [("2019-03-08", 7, 100, 30), ("2018-06-01", 7, 300, 90), ("2021-01-15", 2, 12, 90)]
        {
            let from = format!("{first}T00:00Z").parse().unwrap();
            let part = whole.clone().between(from, from + Duration::from_hours(24 * days)).unwrap();
            traces.push((
                format!("{days} days from {first}, {players} a server"),
                part,
                players,
                start_up,
            ));
        }
    }
    Vec::from_iter(traces.into_iter().map(|(name, trace, players, start_up)| {
        let mut model = days::model(&USUAL, start_up);
        model.game.players_per_server = players.try_into().unwrap();
        let best = days::best_buffer(&trace, &model);
        (format!("{name}, {start_up} s starts"), trace, model, best)
    }))
});

fn measure(adaptive: &'static Parameters) -> Vec<Figure> {
    let all =
        |shapes: &[shape::Shape]| Vec::from_iter(shapes.iter().flat_map(|shape| shape(adaptive)));
    thread::scope(|scope| {
        let minutes = scope.spawn(|| all(&[minutes::SHAPES, nodes::SHAPES].concat()));
        let real = LONG.iter().flat_map(|(name, trace, model, best)| {
            days::beside_the_best(name, *best, trace, &Model { adaptive, ..*model })
        });
        let days = Vec::from_iter(all(days::SHAPES).into_iter().chain(real));
        minutes.join().unwrap().into_iter().chain(days).collect()
    })
}

fn print(figure: &Figure) {
    println!("{} {figure}", if figure.is_met() { "    " } else { "FAIL" });
}

fn main() {
    let is_given = |word: &str| std::env::args().any(|argument| argument == word);
    if is_given("drawn") {
        let first = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
        return drawn::report(first..first + 120, &USUAL);
    }
    measure(&USUAL).iter().for_each(print);
    for (name, parameters) in
        WITHOUT.iter().filter(|(name, _)| is_given("ablate") || is_given(name))
    {
        println!("\nWithout {name}:");
        measure(parameters).iter().filter(|f| is_given(name) || !f.is_met()).for_each(print);
    }
}
