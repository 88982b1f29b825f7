//! How rules change which server is picked.

use std::time::Duration;

use muster_model::{
    rule::{Builds, FleetTerms},
    *,
};
use muster_selection::{ListAction, ListTerm, Request, Wanted};

use crate::bench::*;

/// Its name is its Fleet, build, node and number, with dashes between.
fn placed(name: &str, state: State) -> Server {
    let (mut server, parts) = (server(name, state, 1), Vec::from_iter(name.split('-')));
    server.meta.labels = Map::from_iter([(FLEET_LABEL, parts[0]), (BUILD_LABEL, parts[1])]);
    server.status.node_name = parts[2].into();
    server
}

/// The nodes `n1`, which is cordoned, and `n2`. Any other has been deleted.
fn nodes() -> Nodes {
    let node = |name: &str| Node {
        meta: Meta { name: name.into(), ..Meta::default() },
        is_cordoned: name == "n1",
        ..Node::default()
    };
    Nodes::new(["n1", "n2"].map(node).map(Into::into), true)
}

fn current(builds: Builds, build: &str) -> FleetTerms {
    FleetTerms { builds, current_builds: vec![build.into()], ..FleetTerms::default() }
}

fn backfill() -> Request {
    let mut request = seat();
    request.selectors.pop();
    request
}

#[test]
fn a_draining_node_goes_after_later_selectors_and_is_still_used_last() {
    for others in [0, 100] {
        let mut bench = Bench::with(&[]);
        (0..others).for_each(|n| bench.see(placed(&format!("f-b-n1-{n}"), State::Reserved)));
        bench.see(placed("f-b-n1-busy", State::Allocated));
        bench.see(placed("f-b-n2-new", State::Ready));
        assert_eq!([(); 2].map(|()| bench.grant(seat())), ["f-b-n1-busy:1", "f-b-n1-busy:2"]);
        bench.rules_and_nodes([], nodes());
        let grants = [(); 5].map(|()| bench.grant(seat()));
        assert_eq!(grants[2..], ["f-b-n2-new:3", "f-b-n1-busy:3", "NoServer"]);
    }
}

#[test]
fn the_current_build_goes_first_within_a_selector_and_a_rollback_turns_that_round() {
    let mut bench = Bench::with(&[]);
    for (n, build) in (0..80).zip(["v1", "v2"].iter().cycle()) {
        bench.see(placed(&format!("f-{build}-n-{n:02}"), State::Ready));
    }
    for build in ["v2", "v1", "v2"] {
        bench.rules([("f", current(Builds::PreferCurrent, build))]);
        assert!((0..10).all(|_| bench.grant(whole()).starts_with(&format!("f-{build}"))));
    }
    let rest = Vec::from_iter((0..50).map(|_| bench.grant(whole())[2..4].to_owned()));
    assert_eq!(rest, [vec!["v2"; 20], vec!["v1"; 30]].concat());
}

#[test]
fn current_only_closes_old_matches_only_while_the_current_build_has_a_ready_server() {
    let mut bench = Bench::with(&[]);
    bench.rules([("f", current(Builds::CurrentOnly, "v2"))]);
    bench.see(placed("f-v1-n-old", State::Allocated));
    bench.see(placed("f-v2-n-new", State::Scheduled));
    assert_eq!(bench.grant(seat()), "f-v1-n-old:1");

    let mut new = placed("f-v2-n-new", State::Ready);
    new.meta.version = Version(2);
    bench.see(new.clone());
    assert_eq!(bench.grant(backfill()), "NoServer");
    let waiter = bench.wait(backfill());
    bench.step(muster_desk::Event::Gone(new.meta.uid));
    bench.commit_all();
    assert_eq!(bench.told([waiter]), ["f-v1-n-old:2"]);
}

#[test]
fn a_change_to_a_closed_match_does_not_disturb_those_who_wait() {
    let mut bench = Bench::with(&[]);
    bench.rules([("f", current(Builds::CurrentOnly, "v2"))]);
    let mut old = placed("f-v1-n-old", State::Allocated);
    bench.see(old.clone());
    bench.see(placed("f-v2-n-new", State::Ready));
    bench.wait(backfill());
    old.meta.version = Version(2);
    let effects = bench.desk.step(muster_desk::Event::Seen(old.into()), bench.now);
    assert!(effects.is_empty() && bench.desk.waiting() == 1, "{effects:?}");
}

#[test]
fn a_player_rejoins_a_match_that_is_old_and_draining_and_so_does_a_friend() {
    let mut bench = Bench::with(&[]);
    bench.rules_and_nodes([("f", current(Builds::CurrentOnly, "v2"))], nodes());
    let mut old = placed("f-v1-n1-old", State::Allocated);
    old.status.lists =
        Map::from_iter([("players", List { capacity: 4, values: vec!["ann".into()] })]);
    let mut new = placed("f-v2-n2-new", State::Ready);
    new.status.lists = Map::from_iter([("players", List { capacity: 4, values: Vec::new() })]);
    bench.see(old);
    bench.see(new);
    let mut request = whole();
    request.selectors.insert(0, Default::default());
    request.selectors[0].state = Wanted::Allocated;
    request.selectors[0].lists = Map::from_iter([(
        "players",
        ListTerm { contains: Some("ann".into()), ..Default::default() },
    )]);
    for player in ["ann", "bob"] {
        let add = ListAction { add: vec![player.into()], ..Default::default() };
        request.actions.lists = Map::from_iter([("players", add)]);
        assert_eq!(bench.grant(request.clone()), "f-v1-n1-old:0");
    }
    request.selectors[0].lists = Map::default();
    request.actions.lists =
        Map::from_iter([("players", ListAction { add: vec!["cy".into()], ..Default::default() })]);
    assert_eq!(bench.grant(request), "f-v2-n2-new:0");
}

fn weighed(replica: u64, sizes: [(&str, u32, usize); 4]) -> Bench {
    let mut bench = Bench::new(muster_desk::Config { replica, ..CONFIG }, &[]);
    bench.rules(sizes.map(|(fleet, weight, _)| {
        (fleet, FleetTerms { weight: Some(weight), ..Default::default() })
    }));
    for (fleet, _, size) in sizes {
        (0..size).for_each(|n| bench.see(placed(&format!("{fleet}-b-n-{n}"), State::Ready)));
    }
    bench
}

#[test]
fn weights_set_the_shares_whatever_the_sizes_and_zero_is_a_last_resort() {
    let mut bench = weighed(5, [("a", 90, 2000), ("b", 10, 4000), ("empty", 500, 0), ("z", 0, 5)]);
    let fleets = Vec::from_iter((0..6005).map(|_| bench.grant(whole()).remove(0)));
    let canary = fleets[..2000].iter().filter(|fleet| **fleet == 'b').count();
    assert!((160..240).contains(&canary), "{canary} of 2000");
    assert_eq!(fleets.iter().position(|fleet| *fleet == 'z'), Some(6000));
}

#[test]
fn a_key_draws_the_same_fleet_on_each_replica() {
    let draws = |replica| {
        let mut bench = weighed(replica, [("a", 1, 50), ("b", 1, 60), ("c", 2, 70), ("z", 0, 1)]);
        bench.now = bench.now.after(Duration::from_secs(replica));
        let tickets = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
            .map(|key| bench.ask_with_key(&whole(), key, None));
        bench.commit_all();
        bench.told(tickets).map(|server| &server[..1]).concat()
    };
    let first = draws(1);
    assert_eq!(first, draws(2));
    assert!(["a", "b", "c"].iter().all(|fleet| first.contains(fleet)), "{first}");
}

#[test]
fn a_draining_node_is_used_last_and_a_dead_one_never_unless_a_rule_says_use() {
    for (policy, wanted) in
        [(None, &["n2", "n1"][..]), (Some(rule::DrainingNodes::Use), &["n0", "n1", "n2"])]
    {
        let mut bench = Bench::with(&[]);
        (0..3).for_each(|n| bench.see(placed(&format!("f-b-n{n}-x"), State::Ready)));
        let terms =
            FleetTerms { draining_nodes: policy.unwrap_or_default(), ..FleetTerms::default() };
        bench.rules_and_nodes([(if policy.is_some() { "f" } else { "other" }, terms)], nodes());
        wanted.iter().for_each(|node| assert_eq!(&bench.grant(whole())[4..6], *node));
        let last = bench.ask(whole());
        assert_eq!(bench.told([last]), ["NoServer"]);
    }
}

#[test]
fn a_rules_write_goes_before_those_in_line_and_only_age_outlasts_a_change() {
    use muster_rules::{Action, RuleWrite};
    for (action, wanted) in
        [(Action::ReclaimOld, ["Written", "NoServer"]), (Action::ReclaimEmpty, ["NoServer", "a:3"])]
    {
        let mut bench = Bench::with(&["a"]);
        bench.grant(seat());
        let (before, mut after) = (bench.stored("a"), bench.stored("a"));
        after.status.state = State::Shutdown;
        let [_, in_line] = [(); 2].map(|()| bench.ask(seat()));
        let (write, rule) = (
            RuleWrite { before: before.into(), after: after.into(), action },
            muster_desk::TicketId(99),
        );
        bench.step(muster_desk::Event::RuleWrite(rule, write));
        bench.commit_all();
        assert_eq!(bench.told([rule, in_line]), wanted);
    }
}
