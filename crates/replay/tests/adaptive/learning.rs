//! What the Adaptive policy says, stores and ignores.

use muster_forecast::Parameters;
use muster_model::Counter;
use serde_json::{Value, json};

use crate::rig::{Callers, HEARD, Rig, UNHEARD, adaptive};

const USUAL: &Parameters = &Parameters::USUAL;

#[test]
fn the_reason_gives_what_was_measured() {
    let rig = Rig::busy(USUAL, adaptive("1%", json!({})), HEARD);
    let words = Vec::from_iter(rig.reason.split(';').next().unwrap().split(' '));
    let [
        _,
        "Allocated",
        "+",
        "buffer",
        buffer,
        "for",
        rate,
        "a",
        "second,",
        start,
        "s",
        "to",
        "start,",
        "1%",
        "missed",
    ] = words[..]
    else {
        panic!("{}", rig.reason)
    };
    let number = |word: &str| word.parse::<f64>().unwrap();
    assert!((4.3..5.7).contains(&number(rate)) && (5.0..5.3).contains(&number(start)), "{words:?}");
    assert!((32.0..46.0).contains(&number(buffer)), "{words:?}");
}

#[test]
fn misses_beside_ready_servers_add_nothing() {
    let mut rig = Rig::new(USUAL, adaptive("1%", json!({"minBufferSize": 10})), HEARD, 1);
    for _ in 0..60 {
        rig.run(1.0, 0.0);
        if rig.seconds > 6.0 {
            rig.learner.hear_misses(&rig.demand(100), true, rig.now());
        }
    }
    assert_eq!(rig.most_spare, 10);
}

#[test]
fn a_miss_wakes_a_fleet_at_zero_at_once_however_slow_its_starts() {
    let mut rig = Rig::new(USUAL, adaptive("1%", json!({"minBufferSize": 0})), HEARD, 1);
    rig.start_up = 90.0;
    rig.run(600.0, 0.0);
    assert_eq!(rig.fleet.replicas, 0);
    rig.ask(1);
    rig.run(0.3, 0.0);
    assert_eq!(rig.fleet.replicas, 1);
    rig.run(100.0, 0.0);
    assert!((1..=3).contains(&rig.fleet.replicas), "{}", rig.reason);
}

#[test]
fn a_new_process_keeps_the_size_until_it_has_measured_and_recalls_the_start_up_time() {
    let mut rig = Rig::busy(USUAL, adaptive("1%", json!({})), UNHEARD);
    let (size, memory) = (rig.fleet.replicas, rig.restart());
    rig.learner.recall(&memory, "another").unwrap();
    rig.run(0.1, 0.0);
    assert!(
        rig.reason.contains(&format!("no start timed yet, 1% missed; keeping {size}")),
        "{}",
        rig.reason
    );
    rig.learner.recall(&memory, "arena").unwrap();
    rig.run(0.1, 0.0);
    assert!(rig.reason.contains(" s to start"), "{}", rig.reason);
    rig.run(60.0, 5.0);
    assert!(rig.refused <= 15, "{}", rig.refused);
}

#[test]
fn a_stored_surge_is_prepared_for_a_day_and_a_week_later() {
    // The rig begins on the 4th of January at midnight, which is this minute.
    let minute = 29_983_680 + 10;
    for (days_ago, is_expected) in [
        (&[1][..], true),
        (&[2], false),
        (&[3, 4], true),
        (&[4, 5], false),
        (&[7], true),
        (&[8], false),
    ] {
        let stored = format!(
            r#"{{"version":1,"fleet":"arena","startUpSeconds":5.0,"flows":{{"servers":
               {{"burstiness":{{"short":1.0,"long":1.0}},"surges":{}}}}}}}"#,
            Value::from_iter(days_ago.iter().map(|days| json!([minute - days * 1440, 20.0])))
        );
        let mut rig = Rig::new(USUAL, adaptive("1%", json!({})), UNHEARD, 1);
        rig.learner.recall(&stored, "arena").unwrap();
        rig.run(240.0, 0.0);
        assert_eq!(rig.spare(), 1);
        rig.run(100.0, 0.0);
        assert_eq!(rig.spare() > 100, is_expected, "{days_ago:?}: {}", rig.reason);
        rig.run(700.0, 0.0);
        assert_eq!(rig.spare(), 1);
    }
}

#[test]
fn a_memory_that_cannot_be_read_is_refused_and_a_huge_one_is_cut() {
    let mut rig = Rig::new(USUAL, adaptive("1%", json!({})), UNHEARD, 1);
    for (stored, why) in
        [(r#"{"version":2}"#, "version"), ("v1", "expected"), (r#"{"version":1}"#, "missing")]
    {
        assert!(rig.learner.recall(stored, "arena").unwrap_err().contains(why), "{stored}");
    }
    let surges = Vec::from_iter((0..5000).map(|n| json!([29_983_680 - 1440 - n, 1e300])));
    let flow = json!({"burstiness": {"short": -1.0, "long": 1e300}, "surges": surges});
    let stored =
        json!({"version": 1, "fleet": "arena", "startUpSeconds": -5, "flows": {"servers": flow}});
    rig.learner.recall(&stored.to_string(), "arena").unwrap();
    assert!(rig.learner.memory("arena").len() < 12_000);
    rig.run(1.0, 1.0);
    assert!(
        rig.reason.contains("for 1000000000 a second as at this time before"),
        "{}",
        rig.reason
    );
}

#[test]
fn waiters_do_not_leave_a_fleet_large_when_no_server_ever_starts() {
    let mut rig = Rig::new(USUAL, adaptive("1%", json!({})), Callers { wait: 3.0, ..HEARD }, 1);
    rig.start_up = f64::INFINITY;
    rig.run(15.0, 20.0);
    rig.run(60.0, 0.0);
    assert!(rig.largest_size > 40);
    assert_eq!(rig.fleet.replicas, 10, "{}", rig.reason);
}

#[test]
fn seats_that_a_match_leaves_unused_are_no_demand_but_are_made_up_for() {
    let spec = adaptive("1%", json!({"counter": "seats"}));
    let mut rig = Rig::new(USUAL, spec, Callers { party: 1, ..HEARD }, 1);
    rig.fleet.template.counters.insert("seats".into(), Counter { count: 0, capacity: 1000 });
    rig.run(120.0, 2.0);
    rig.refused = 0;
    rig.run(300.0, 2.0);
    let rate: f64 =
        rig.reason.split(" for ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(rig.refused <= 6 && (1.5..2.5).contains(&rate), "{}: {}", rig.refused, rig.reason);
    assert!(rig.spare() <= 2);
}

#[test]
fn callers_who_cannot_use_the_free_seats_get_whole_servers() {
    let mut rig = Rig::busy(
        USUAL,
        adaptive("1%", json!({"counter": "seats"})),
        Callers { party: 6, ..HEARD },
    );
    rig.run(200.0, 5.0);
    assert!(rig.refused <= 30, "{}: {}", rig.refused, rig.reason);
}

#[test]
fn misses_beside_a_full_buffer_of_seats_are_pointed_out_while_they_go_on() {
    let callers = Callers { are_heard: true, party: 6, ..Default::default() };
    for (party_size, is_refusing) in [(None, true), (Some(6), false)] {
        let counter =
            json!({"key": "seats", "bufferSize": 25, "maxCapacity": 900, "partySize": party_size});
        let spec = json!({"type": "Counter", "counter": counter});
        let mut rig = Rig::new(USUAL, spec, callers, 1);
        rig.match_length = f64::INFINITY;
        for _ in 0..12 {
            rig.run(6.0, 0.0);
            rig.ask(1);
        }
        rig.run(1.0, 0.0);
        assert_eq!(
            (rig.refused > 0, rig.reason.ends_with("set partySize")),
            (is_refusing, is_refusing)
        );
        rig.run(61.0, 0.0);
        assert!(!rig.reason.contains("partySize"), "{}", rig.reason);
    }
}
