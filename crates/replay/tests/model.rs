//! The model against queueing theory.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use muster_model::scaler::ScalerKind;
use muster_nodes::Terms;
use muster_policy::Parameters;
use muster_replay::{Candidate, Model, Report, replay};
use muster_trace::{Game, Trace};
use serde_json::{Value, json};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// So many servers in use at each second.
fn trace(levels: impl IntoIterator<Item = (i64, f64)>) -> Trace {
    let monday: Timestamp = "2027-01-04T00:00Z".parse().unwrap();
    let at = |(second, servers)| (monday + SignedDuration::from_secs(second), servers);
    Trace::of_players(levels.into_iter().map(at)).unwrap()
}

fn model(start_up: u64, match_length: u64) -> Model {
    let match_length = Duration::from_secs(match_length);
    Model {
        game: Game { players_per_server: 1.try_into().unwrap(), match_length },
        start_up: Duration::from_secs(start_up),
        wait: Duration::ZERO,
        hears_demand: false,
        has_keys: true,
        fixed_nodes: None,
        seed: 1,
        starts_at_once: None,
        nodes: None,
        adaptive: &Parameters::USUAL,
    }
}

fn run(policy: Value, trace: &Trace, model: &Model) -> Report {
    let scaler = json!({"metadata": {}, "spec": {"fleetName": "arena", "policy": policy}});
    let scaler = &serde_json::from_value(scaler).unwrap();
    replay(
        Candidate { name: "<tried>", scaler, fleet: None, kind: ScalerKind::Muster },
        trace,
        model,
        |_| (),
    )
    .unwrap()
}

fn buffer(size: impl Into<Value>) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size.into(), "maxReplicas": 900_000}})
}

fn erlang_b_percent(places: u32, load: f64) -> f64 {
    100.0 * (1..=places).fold(1.0, |loss, n| load * loss / (f64::from(n) + load * loss))
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!((found - expected).abs() <= share * expected, "{found} is not near {expected}");
}

#[test]
fn a_fleet_of_one_size_loses_what_erlang_b_says_of_a_match_and_a_start() {
    let fixed = json!({"type": "Buffer", "buffer": {"bufferSize": 1, "minReplicas": 30, "maxReplicas": 30}});
    let report = run(fixed, &trace([(0, 20.0), (3 * DAY, 20.0)]), &model(15, 60));
    let lost = erlang_b_percent(30, 20.0 * 75.0 / 60.0);
    assert_near(report.refused_percent(), lost, 0.07);
    assert_near(report.starting_server_hours, 72.0 * 5.0 * (1.0 - lost / 100.0), 0.02);
    assert_near(report.starts_per_match, 1.0, 0.001);
}

#[test]
fn a_buffer_loses_what_erlang_b_says_of_a_start_when_matches_do_not_end() {
    for (places, start_up) in [(5, 30), (14, 90)] {
        let growing = trace([(0, 0.0), (5 * DAY, 5.0 * DAY as f64 / 6.0)]);
        let report = run(buffer(places), &growing, &model(start_up, 1_000_000_000));
        let lost = erlang_b_percent(places, start_up as f64 / 6.0);
        assert_near(report.refused_percent(), lost, 0.05);
        let carried = start_up as f64 / 6.0 * (1.0 - lost / 100.0);
        assert_near(report.ready_server_hours / 120.0, f64::from(places) - carried, 0.03);
    }
}

#[test]
fn requests_that_wait_are_served_late_or_refused_and_a_seed_repeats() {
    let steady = trace([(0, 100.0), (HOUR, 100.0)]);
    let waiting =
        |hears_demand| Model { wait: Duration::from_secs(60), hears_demand, ..model(30, 600) };
    let [heard, again, unheard] =
        [true, true, false].map(|hears| run(buffer(0), &steady, &waiting(hears)));
    assert_eq!(json!(heard), json!(again));
    assert_eq!((heard.refused, unheard.refused), (0, heard.requests));
    assert!(
        heard.waited > heard.requests / 2 && (15.0..60.0).contains(&heard.wait_p95_seconds),
        "{heard:?}"
    );
}

#[test]
fn a_buffer_of_seats_is_one_of_as_many_servers() {
    let steady = trace([(0, 800.0), (6 * HOUR, 800.0)]);
    let mut model = model(30, 600);
    model.game.players_per_server = 8.try_into().unwrap();
    let seats =
        json!({"type": "List", "list": {"key": "players", "bufferSize": 64, "maxCapacity": 9000}});
    let [seats, servers] = [seats, buffer(8)].map(|policy| run(policy, &steady, &model));
    assert!(servers.refused > 50);
    assert_eq!((seats.refused, seats.starts), (servers.refused, servers.starts));
}

#[test]
fn starts_that_slow_each_other_bring_no_more_servers_than_those_that_can_start_at_once() {
    let crowded = Model { starts_at_once: Some(3.try_into().unwrap()), ..model(30, 600) };
    let report = run(buffer(50), &trace([(0, 120.0), (DAY, 120.0)]), &crowded);
    assert_near((report.requests - report.refused) as f64, DAY as f64 * 3.0 / 30.0, 0.02);
}

#[test]
fn nodes_are_paid_for_waited_for_and_limited() {
    let doubling = trace([(0, 200.0), (HOUR, 200.0), (HOUR + 600, 400.0), (2 * HOUR, 400.0)]);
    let [instant, slow, few] = [(0, 99), (180, 99), (0, 15)].map(|(comes, most)| {
        let [start_up, linger] = [comes, 600].map(Duration::from_secs);
        let (servers_per_node, most) = (20.try_into().unwrap(), Some(most.try_into().unwrap()));
        let nodes = Some(Terms { servers_per_node, start_up, linger, most });
        run(buffer(50), &doubling, &Model { nodes, ..model(30, 600) })
    });
    assert!(slow.refused > 10 * (instant.refused + 1), "{} and {}", instant.refused, slow.refused);
    let all =
        instant.allocated_server_hours + instant.ready_server_hours + instant.starting_server_hours;
    assert_near(instant.node_hours.unwrap(), 1.08 * all / 20.0, 0.08);
    assert!(
        few.peak_nodes == Some(15) && few.allocated_server_hours < 500.0,
        "{}",
        few.allocated_server_hours
    );
}

#[test]
fn the_plot_of_a_year_has_its_months_its_notes_and_a_line_for_each_scaler() {
    let mut year = trace([(0, 0.1), (365 * DAY, 0.1)]);
    year.notes.push("gaps are bridged".into());
    let capped = json!({"type": "Buffer", "buffer": {"bufferSize": 1, "maxReplicas": 1}});
    let page = muster_replay::plot(
        &year,
        "",
        &[(); 9].map(|()| run(capped.clone(), &year, &model(30, 600))),
    );
    for part in ["gaps are bridged", "was at its maximum", "Feb 2027", "Dec 2027"] {
        assert!(page.contains(part), "{part}");
    }
    let styles = page.split("<polyline").skip(1).map(|line| line.split("points").next());
    assert_eq!(std::collections::BTreeSet::from_iter(styles).len(), 9);
}

#[test]
fn the_plot_escapes_names_and_loads_nothing() {
    let trace = trace([(0, 100.0), (HOUR, 300.0)]);
    let page = muster_replay::plot(&trace, "", &[run(buffer(5), &trace, &model(30, 600))]);
    assert!(page.contains("&lt;tried&gt;") && page.matches("<polyline").count() == 3);
    assert!(["http", "src=", "href=", "NaN"].iter().all(|part| !page.contains(part)));
}

#[test]
fn the_plot_of_a_long_daily_wave_is_level_and_its_band_reaches_the_tables_peak() {
    let wave =
        trace((0..=200).map(|half| (half * DAY / 2, if half % 2 == 0 { 0.5 } else { 30.0 })));
    let report = run(buffer(3), &wave, &model(30, 6000));
    let (peak, page) = (report.peak_servers as f64, muster_replay::plot(&wave, "", &[report]));
    let size = page.split("<h2>Size").nth(1).unwrap().split("</svg>").next().unwrap();
    let heights = |shape: &str| {
        let points = size
            .split(shape)
            .nth(1)
            .unwrap()
            .split("points=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap();
        Vec::from_iter(
            points
                .split_whitespace()
                .map(|point| 140.0 - point.split_once(',').unwrap().1.parse::<f64>().unwrap()),
        )
    };
    let top: f64 = size
        .rsplit("text-anchor=\"end\">")
        .next()
        .unwrap()
        .split('<')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(heights("<polyline").len(), 100);
    assert!((heights("<polygon").into_iter().fold(0.0, f64::max) * top / 130.0 - peak).abs() < 0.5);
    assert!(!page.contains("Waited") && page.find("Refused against cost") < page.find("<table"));
}
