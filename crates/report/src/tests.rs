use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use muster_fleet::{StartTimes, Tracker};
use muster_model::{Name, Now, Server, rule::Rule};
use serde_json::{Value, json};

use super::*;

const NOW: i64 = 10_000;

fn at(seconds_ago: i64) -> Timestamp {
    Timestamp::from_second(NOW - seconds_ago).unwrap()
}

fn server(name: &str, build: &str, state: &str, age: i64) -> Value {
    let labels = json!({"agones.dev/fleet": "arena", "agones.dev/gameserverset": build});
    let metadata =
        json!({"namespace": "games", "name": name, "labels": labels, "creationTimestamp": at(age)});
    json!({"metadata": metadata, "status": {"state": state, "nodeName": "node"}})
}

fn allocated(name: &str, seconds_ago: i64, connected: &[&str]) -> Value {
    let mut server = server(name, "one", "Allocated", 9000);
    server["metadata"]["annotations"] = json!({"agones.dev/last-allocated": at(seconds_ago)});
    server["status"]["lists"] = json!({"connected": {"capacity": 4, "values": connected}});
    server
}

fn snapshot(servers: &[Value]) -> Snapshot {
    let servers = servers.iter().map(|server| serde_json::from_value(server.clone()).unwrap());
    Snapshot { servers: servers.collect(), ..Snapshot::new(at(0), StartTimes::ON_A_CLUSTER) }
}

fn titles(snapshot: &Snapshot) -> Vec<String> {
    Report::new(snapshot).attention.into_iter().map(|concern| concern.title).collect()
}

#[test]
fn a_rollout_is_stuck_once_it_is_slow_for_this_fleet_and_a_working_build_clears_old_failures() {
    let mut servers = vec![server("a", "one", "Ready", 900), server("b", "two", "Scheduled", 100)];
    assert_eq!(
        titles(&snapshot(&servers)),
        ["The rollout is stuck: no server of build two is Ready"]
    );
    let mut slow_game = snapshot(&servers);
    slow_game.start_times.record(Name::new("games", "arena"), Duration::from_secs(100));
    assert_eq!(titles(&slow_game), [""; 0]);
    servers.extend([server("c", "two", "Error", 90), server("d", "three", "Ready", 10)]);
    assert_eq!(Report::new(&snapshot(&servers)).stuck_in_all, 0);
}

#[test]
fn allocated_servers_are_listed_when_they_are_old_or_have_been_empty_a_while() {
    let report = Report::new(&snapshot(&[
        allocated("new", 5, &[]),
        allocated("empty", 90, &[]),
        allocated("playing", 900, &["ann"]),
        allocated("old", 7200, &["bob"]),
    ]));
    let listed =
        Vec::from_iter(report.abandoned.iter().map(|row| format!("{} {}", row.name.name, row.why)));
    assert_eq!(
        listed,
        [
            "old was last allocated 2h ago",
            "empty shows no player, and was last allocated 1m30s ago"
        ]
    );
    assert_eq!(report.fleets[0].empty_servers, 2);
}

#[test]
fn a_description_says_what_the_rule_will_do_and_trusts_no_stale_signature() {
    let mut empty = allocated("a", 20, &[]);
    empty["metadata"]["annotations"]["muster.dev/allocated-by"] = format!("{} qa", at(300)).into();
    let mut snapshot = snapshot(&[empty]);
    let reclaim = json!({"occupancy": {"list": "connected"}, "emptyFor": "60s", "maxAge": "1h"});
    let mut rule: Rule = serde_json::from_value(json!({
        "metadata": {"namespace": "games", "name": "rule"},
        "spec": {"fleetName": "arena", "reclaim": reclaim},
    }))
    .unwrap();
    let mut describe = |rule: &Rule| {
        snapshot.rules = vec![Arc::new(rule.clone())];
        snapshot.describe(snapshot.find("games/a").unwrap(), None, Vec::new())
    };
    assert!(describe(&rule).rule[0].contains("has never shown a player"));
    rule.status.reporting_builds.push("one".into());
    rule.status
        .next_reclaims
        .push(muster_model::rule::NextReclaim { time: at(-3), server: "a".into() });
    let described = describe(&rule);
    let fate = [
        "rule is due to shut it down in 3s, unless a player joins",
        "rule is due to shut it down in 59m40s, whoever is on it",
    ];
    assert_eq!((described.rule, described.allocated_by), (fate.map(String::from).to_vec(), None));
}

#[test]
fn history_keeps_half_an_hour_and_loses_neither_a_grant_nor_a_shortage() {
    let state = |value: Value| serde_json::from_value::<Server>(value).unwrap();
    let (ready, taken) = (state(server("a", "one", "Ready", 0)), state(allocated("a", 0, &[])));
    let mut activity = Activity::default();
    let mut tracker = Tracker::default();
    let mut see =
        |server: &Server| tracker.see(&server.meta.uid, Some(server.clone().into()), Now::read());
    activity.see(&see(&ready));
    for sample in 0..500 {
        match sample {
            401 => activity.see(&see(&taken)),
            402 => activity.see(&see(&Server { meta: taken.meta.clone(), ..ready.clone() })),
            _ => {}
        }
        activity.sample(&[], at(2500 - sample * 5));
    }
    let history = activity.history(&Name::new("games", "arena"));
    assert_eq!((history.len(), history[89].time - history[0].time), (90, 1780));
    let notable =
        Vec::from_iter(history.iter().filter(|point| point.grants > 0 || point.ready == 0));
    assert!(matches!(notable[..], [Point { size: 1, ready: 0, grants: 1, .. }]), "{notable:?}");
}

#[test]
fn a_server_that_calls_ready_again_is_not_stuck() {
    let mut reused = allocated("a", 600, &[]);
    reused["status"]["state"] = "RequestReady".into();
    let snapshot = snapshot(&[reused, server("a", "one", "Ready", 9000)]);
    assert_eq!(titles(&snapshot), [""; 0]);
}

#[test]
fn an_empty_server_is_not_listed_before_its_rules_time() {
    let mut snapshot = snapshot(&[allocated("lobby", 300, &[]), allocated("left", 700, &[])]);
    let reclaim = json!({"occupancy": {"list": "connected"}, "emptyFor": "10m"});
    let spec = json!({"fleetName": "arena", "reclaim": reclaim});
    let rule = json!({"metadata": {"namespace": "games", "name": "rule"}, "spec": spec});
    snapshot.rules = vec![serde_json::from_value(rule).unwrap()];
    let listed = Report::new(&snapshot).abandoned;
    assert_eq!(Vec::from_iter(listed.iter().map(|row| row.name.name.as_str())), ["left"]);
}

#[test]
fn another_programs_status_is_no_report() {
    assert!(serde_json::from_value::<Report>(json!({"status": "ok"})).is_err());
    assert!(serde_json::from_value::<Report>(json!({"fleets": []})).is_ok());
}

#[test]
fn a_ready_server_is_flagged_if_its_last_match_left_a_list_full() {
    let ready_again = |connected: &[&str]| {
        let mut server = allocated("a", 5, connected);
        server["status"]["state"] = "Ready".into();
        titles(&snapshot(&[server]))
    };
    assert_eq!(
        ready_again(&["a", "b", "c", "d"]),
        ["1 Ready server is full from an earlier match"]
    );
    assert_eq!(ready_again(&[]), [""; 0]);
}

fn object<T: serde::de::DeserializeOwned>(spec: Value, status: Value) -> T {
    let metadata = json!({"namespace": "games", "name": "arena", "creationTimestamp": at(100)});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

#[test]
fn a_fleet_that_cannot_serve_is_listed_whatever_the_cause() {
    let full = ["a", "b", "c", "d"];
    let fleet = |size: u32| {
        let template = json!({"spec": {"counters": {"seats": {"capacity": 10}}}});
        vec![object(json!({"replicas": size, "template": template}), json!({}))]
    };
    let said = |snapshot: &Snapshot| {
        let concerns = Report::new(snapshot).attention.into_iter();
        Vec::from_iter(
            concerns.map(|one| format!("{:?} {}: {}", one.severity, one.title, one.detail)),
        )
        .join("; ")
    };
    let mut taken = Snapshot {
        fleets: fleet(2),
        ..snapshot(&[allocated("a", 5, &full), allocated("b", 5, &full)])
    };
    assert_eq!(
        said(&taken),
        "Critical No server is Ready: 2 of 2 in use, and no scaler is adding any"
    );
    assert!(
        said(&Snapshot { fleets: fleet(10), ..snapshot(&[]) })
            .contains("it wants 10 servers and has 0")
    );

    for (max_capacity, is_listed) in [(25, true), (500, false)] {
        let policy =
            json!({"type": "Counter", "counter": {"key": "seats", "maxCapacity": max_capacity}});
        let status = json!({"scalingLimited": true, "desiredReplicas": 2});
        taken.ceilings = vec![object(json!({"fleetName": "arena", "policy": policy}), status)];
        assert_eq!(said(&taken).contains("at its maximum"), is_listed);
    }

    let spec = json!({"fleetName": "arena", "policy": {"type": "Buffer"}});
    let active = json!({"lease": "muster/lead", "reason": "all is well", "conditions": [{"type": "Active", "status": "True"}]});
    let mut idle =
        Snapshot { fleets: fleet(0), scalers: vec![object(spec.clone(), active)], ..snapshot(&[]) };
    assert_eq!(said(&idle), "");
    idle.vacant_leases.insert("muster/lead".into(), Some(at(60)));
    assert_eq!(
        said(&idle),
        "Critical Scaler arena cannot size the Fleet: muster's autoscaler stopped 1m ago"
    );
    assert!(Report::new(&idle).scalers[0].reason.ends_with("1m ago; it last said: all is well"));
    idle.scalers = vec![object(spec, json!({}))];
    assert!(said(&idle).ends_with("no autoscaler has acted on it"));
    (idle.fleets, idle.rules) = (Vec::new(), vec![object(json!({"fleetName": "arna"}), json!({}))]);
    assert_eq!(said(&idle).matches("arena names a Fleet that does not exist").count(), 2);
}

#[test]
fn a_search_puts_an_exact_id_first_ignores_accents_and_counts_what_it_leaves_out() {
    let mut servers =
        Vec::from_iter((0..60).map(|n| allocated(&format!("a{n}"), 5, &["jose-fan"])));
    servers.extend([allocated("y", 5, &["José"]), allocated("z", 5, &["jose"])]);
    let snapshot = snapshot(&servers);
    let first = |text: &str| {
        let Search { found, in_all } = snapshot.search(text);
        (
            Vec::from_iter(found.iter().take(2).map(|one| one.name.name.as_str())).join(" "),
            found.len(),
            in_all,
        )
    };
    assert_eq!([first("jose"), first("games/y")], [("z y".into(), 50, 62), ("y".into(), 1, 1)]);
    assert!(snapshot.find("a1xy").is_err_and(|why| !why.contains("did you mean")));
}

#[test]
fn a_crash_is_kept_with_its_players_through_a_large_scale_down() {
    let (mut tracker, mut activity) = (Tracker::default(), Activity::default());
    let mut end = |mut object: Value, states: &[&str]| {
        object["metadata"]["uid"] = object["metadata"]["name"].clone();
        let uid = object["metadata"]["uid"].as_str().unwrap().into();
        for state in states {
            object["status"]["state"] = (*state).into();
            activity.see(&tracker.see(
                &uid,
                serde_json::from_value(object.clone()).unwrap(),
                Now::read(),
            ));
        }
        activity.see(&tracker.see(&uid, None, Now::read()));
    };
    end(allocated("crashed", 5, &["ann"]), &["Allocated", "Unhealthy", "Shutdown"]);
    (0..3000).for_each(|n| end(server(&format!("s{n}"), "one", "Ready", 5), &["Ready"]));
    let snapshot = Snapshot { ended: activity.endings.recent(Timestamp::now()), ..snapshot(&[]) };
    let described = snapshot.describe(snapshot.find("crashed").unwrap(), None, Vec::new());
    assert_eq!(described.ended.unwrap().how, "Unhealthy");
    assert_eq!((snapshot.search("ann").in_all, snapshot.ended.len()), (1, 1001));
}
