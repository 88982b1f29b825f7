//! What a keeper does as time passes.

use std::{sync::Arc, time::Duration};

use muster_desk::upkeep::*;
use muster_model::{rule::*, *};
use muster_selection::{Actions, ListAction};

use crate::bench::{Bench, server};

struct Rig {
    rule: Rule,
    terms: FleetTerms,
    size: i32,
    stale: Option<&'static str>,
    keeper: Keeper,
    now: Now,
    version: u64,
    gaps: u64,
    done: Done,
}

fn seconds(n: u64) -> Option<Period> {
    Some(Period(Duration::from_secs(n)))
}

fn empty_for(n: u64) -> Reclaim {
    Reclaim {
        occupancy: Some(Occupancy::List("present".into())),
        empty_for: seconds(n),
        ..Reclaim::default()
    }
}

fn game(name: &str, seated: &[&str], present: &[&str]) -> Server {
    let list = |values: &[&str]| List {
        capacity: 9,
        values: values.iter().copied().map(Text::from).collect(),
    };
    let mut game = server(name, State::Allocated, 0);
    game.status.lists = Map::from_iter([("players", list(seated)), ("present", list(present))]);
    game
}

fn with(mut server: Server, key: &str, value: &str) -> Server {
    let map =
        if key == BUILD_LABEL { &mut server.meta.labels } else { &mut server.meta.annotations };
    map.insert(key.into(), value.into());
    server
}

impl Rig {
    fn new(spec: RuleSpec) -> Self {
        let (rule, now) = (Rule { spec, ..Rule::default() }, Bench::with(&[]).now);
        let keeper = Keeper::new(&rule, Vec::new(), now);
        Self {
            rule,
            terms: FleetTerms::default(),
            size: 0,
            stale: None,
            keeper,
            now,
            version: 0,
            gaps: 0,
            done: Done::Yes,
        }
    }

    /// With a game that has a player, so that the build is trusted.
    fn reclaiming(reclaim: Reclaim) -> Self {
        let mut rig = Self::new(RuleSpec { reclaim: Some(reclaim), ..RuleSpec::default() });
        rig.see(game("live", &["x"], &["x"]));
        rig
    }

    fn see(&mut self, mut server: Server) {
        self.version += 1;
        server.meta.version = Version(self.version);
        self.keeper.see(Arc::new(server), self.now);
    }

    fn restart(&mut self) {
        self.keeper = Keeper::new(&self.rule, Vec::new(), self.now);
    }

    /// The servers as the chores leave them, this many seconds on.
    fn after(&mut self, seconds: u64) -> Vec<Arc<Server>> {
        self.now = self.now.after(Duration::from_secs(seconds));
        let fleet = Fleet { replicas: self.size, ..Fleet::default() };
        let (rule, terms, stale) = (&self.rule, &self.terms, self.stale);
        let outlook = Outlook {
            rule,
            terms,
            fleet: Some(&fleet),
            stale,
            gaps: self.gaps,
            nodes_unknown: None,
            builds_unknown: None,
        };
        let plan = self.keeper.plan(outlook, self.now);
        self.rule.status = plan.status;
        plan.chores.iter().for_each(|chore| self.keeper.finished(chore, self.done));
        plan.chores.into_iter().map(|chore| chore.after).collect()
    }

    fn reason(&self, kind: &str) -> &str {
        &self.rule.status.condition(kind).unwrap().reason
    }
}

#[test]
fn emptiness_counts_from_the_last_player_allocation_or_stale_cache() {
    let mut rig = Rig::reclaiming(empty_for(10));
    let mut reserved = game("reserved", &[], &[]);
    reserved.status.state = State::Reserved;
    rig.see(reserved);
    rig.see(server("listless", State::Allocated, 0));
    rig.see(game("a", &[], &[]));
    assert!(rig.after(9).is_empty());
    rig.see(game("a", &[], &["ann"]));
    rig.see(game("a", &[], &[]));
    assert!(rig.after(9).is_empty());
    rig.see(with(game("a", &[], &[]), LAST_ALLOCATED, "again"));
    assert!(rig.after(9).is_empty());
    rig.stale = Some("the watch is silent");
    assert!(rig.after(100).is_empty());
    assert_eq!(rig.reason("ReclaimHeldBack"), "StaleCache");
    rig.stale = None;
    assert!(rig.after(9).is_empty());
    let [ended] = &rig.after(1)[..] else { panic!("not one") };
    assert_eq!((ended.meta.name.as_str(), ended.status.state), ("a", State::Shutdown));
    assert!(rig.after(1000).is_empty());
}

#[test]
fn a_build_that_never_reported_is_reclaimed_only_by_age_and_a_restart_remembers_those_that_did() {
    let mut rig = Rig::reclaiming(Reclaim { max_age: seconds(500), ..empty_for(10) });
    rig.after(0);
    rig.restart();
    rig.see(game("trusted", &[], &[]));
    rig.see(with(game("silent", &[], &[]), BUILD_LABEL, "v2"));
    assert_eq!(rig.after(10)[0].meta.name, "trusted");
    assert!(rig.after(489).is_empty());
    assert_eq!(rig.reason("ReclaimHeldBack"), "BuildNeverReported");
    assert_eq!(rig.after(1)[0].meta.name, "silent");
}

#[test]
fn a_tenth_go_in_a_minute_even_across_a_restart() {
    let mut rig = Rig::reclaiming(empty_for(1));
    (0..39).for_each(|n| rig.see(game(&format!("g{n}"), &[], &[])));
    assert_eq!((rig.after(1).len(), rig.reason("ReclaimHeldBack")), (4, "RateLimited"));
    rig.restart();
    (0..35).for_each(|n| rig.see(game(&format!("h{n}"), &[], &[])));
    assert_eq!([rig.after(59).len(), rig.after(2).len()], [0, 3]);
}

#[test]
fn a_dry_run_counts_and_does_nothing() {
    let mut rig = Rig::reclaiming(Reclaim { dry_run: true, ..empty_for(1) });
    rig.see(game("a", &[], &[]));
    assert!(rig.after(5).is_empty());
    assert_eq!(rig.rule.status.summary, "1 empty, 1 would be reclaimed");
}

#[test]
fn each_absent_player_has_their_own_time_which_a_rejoin_renews() {
    let seats = Some(Seats { list: "players".into(), after: Period(Duration::from_secs(10)) });
    let mut rig = Rig::reclaiming(Reclaim { seats, empty_for: None, ..empty_for(1) });
    let players =
        |servers: Vec<Arc<Server>>| servers[0].status.lists[&"players".into()].values.join(",");
    rig.see(game("a", &["ann", "bob"], &["ann"]));
    assert!(rig.after(6).is_empty());
    rig.see(with(game("a", &["ann", "bob", "cy"], &["ann"]), LAST_ALLOCATED, "1"));
    assert_eq!(players(rig.after(4)), "ann,cy");
    rig.see(with(game("a", &["ann", "cy"], &["ann"]), LAST_ALLOCATED, "2"));
    assert!(rig.after(9).is_empty());
    assert_eq!(players(rig.after(1)), "ann");
}

#[test]
fn retiring_waits_for_replacements_on_other_nodes_and_keeps_the_last_ready_server() {
    let ready = |name: &str, node: &str| {
        let mut server = server(name, State::Ready, 0);
        server.status.node_name = node.into();
        server
    };
    let rig_of = |size: i32| {
        let mut rig =
            Rig::new(RuleSpec { draining_nodes: DrainingNodes::Retire, ..RuleSpec::default() });
        rig.terms.draining_nodes.insert("going".into());
        rig.size = size;
        (0..size).for_each(|n| rig.see(ready(&format!("g{n}"), "going")));
        rig
    };
    let mut rig = rig_of(8);
    assert_eq!([rig.after(0).len(), rig.after(100).len()], [2, 0]);
    rig.see(ready("misplaced", "going"));
    assert!(rig.after(1).is_empty());
    for n in 0..7 {
        rig.see(ready(&format!("new{n}"), "staying"));
        assert_eq!(rig.after(1).len(), 1);
    }
    assert_eq!(rig.rule.status.retired_servers, 8);

    let mut rig = rig_of(4);
    rig.done = Done::Maybe;
    assert_eq!([rig.after(0).len(), rig.after(10).len()], [1, 1]);

    let mut rig = rig_of(1);
    assert_eq!((rig.after(1).len(), rig.reason("RetireHeldBack")), (0, "LastReadyServer"));
}

#[test]
fn after_a_gap_in_the_watch_a_matchs_age_counts_from_its_last_allocation() {
    let mut rig = Rig::new(RuleSpec {
        reclaim: Some(Reclaim { max_age: seconds(100), ..Reclaim::default() }),
        ..RuleSpec::default()
    });
    rig.see(game("a", &[], &[]));
    assert!(rig.after(99).is_empty());
    rig.gaps += 1;
    rig.see(with(game("a", &[], &[]), LAST_ALLOCATED, &rig.now.time.to_string()));
    assert_eq!([rig.after(1).len(), rig.after(98).len(), rig.after(1).len()], [0, 0, 1]);
}

/// The server as a grant of seats to these players leaves it.
fn seated(before: &Server, key: Option<KeyHash>, players: &[&str]) -> Server {
    let add = players.iter().copied().map(Text::from).collect();
    let lists = Map::from_iter([("players", ListAction { add, ..ListAction::default() })]);
    let actions = Actions { lists, ..Actions::default() };
    let mut after = actions.apply(before);
    if let Some(hash) = key {
        after.receipts.add_key(KeyReceipt { hash, fingerprint: 0 });
    }
    actions.record(key, before, &mut after);
    with(after, LAST_ALLOCATED, &players.concat())
}

#[test]
fn a_keyed_grant_renews_the_time_of_an_absent_player_whom_it_may_have_seated_again() {
    for (first_key, next, is_renewed) in [
        (None, &["ann", "bob"][..], true),
        (Some(1), &["ann", "bob"], true),
        (Some(1), &["bob"], false),
    ] {
        let seats = Some(Seats { list: "players".into(), after: Period(Duration::from_secs(10)) });
        let mut rig = Rig::reclaiming(Reclaim { seats, empty_for: None, ..empty_for(1) });
        let first = seated(&game("a", &[], &[]), first_key, &["ann"]);
        rig.see(first.clone());
        assert!(rig.after(9).is_empty());
        rig.see(seated(&first, Some(2), next));
        assert_eq!(rig.after(9).is_empty(), is_renewed, "{first_key:?}, then {next:?}");
    }
}
