//! Taking grants back.

use std::time::Duration;

use muster_desk::*;
use muster_model::{
    rule::{FleetTerms, Occupancy},
    *,
};
use muster_selection::{CounterAction, ListAction, Request};

use crate::bench::*;

fn with_list(name: &str, players: &[&str]) -> Server {
    let mut server = server(name, State::Ready, 1);
    let values = players.iter().copied().map(Text::from).collect();
    server.meta.labels = Map::from_iter([(FLEET_LABEL, "f")]);
    server.status.lists = Map::from_iter([("players", List { capacity: 9, values })]);
    server
}

fn party(players: &[&str]) -> Request {
    let mut request = seat();
    let add = players.iter().copied().map(Text::from).collect();
    request.actions.lists = Map::from_iter([("players", ListAction { add, ..Default::default() })]);
    request
}

/// Its state, its seats and its players.
fn look(bench: &Bench) -> String {
    let Status { state, counters, lists, .. } = bench.stored("a").status;
    let players = lists[&"players".into()].values.join(",");
    format!("{state} {} {players}", counters[&"seats".into()].count)
}

fn bench_with(players: &[&str]) -> Bench {
    let mut bench = Bench::with(&[]);
    bench.see(with_list("a", players));
    bench
}

#[test]
fn a_release_takes_back_what_was_really_added_and_only_once() {
    let mut bench = bench_with(&["host"]);
    let (first, mut second) = (party(&["ann"]), party(&["host", "ann", "bob"]));
    second.actions.counters =
        Map::from_iter([("seats", CounterAction { capacity: None, change: Some(5) })]);
    second.handling = muster_selection::Handling::Lenient;
    second.actions.labels = Map::from_iter([("party", "2"), (FLEET_LABEL, "f")]);
    bench.ask_with_key(&first, 1, None);
    bench.ask_with_key(&second, 2, None);
    bench.commit_all();
    assert_eq!(look(&bench), "Allocated 3 host,ann,bob");
    let stamp = bench.stored("a").last_allocated().cloned();

    let tickets = [(); 2].map(|()| bench.release(&second, 2));
    bench.commit_all();
    assert_eq!(
        (bench.told(tickets), look(&bench).as_str()),
        (["a:1", "a:0"], "Allocated 1 host,ann")
    );
    assert_eq!(bench.stored("a").meta.labels, Map::from_iter([(FLEET_LABEL, "f")]));
    assert_eq!(bench.stored("a").last_allocated().cloned(), stamp);
    bench.release(&first, 1);
    bench.commit_all();
    assert_eq!(look(&bench), "Shutdown 0 host");
}

#[test]
fn a_value_that_a_later_grant_asked_for_stays() {
    let mut bench = bench_with(&[]);
    bench.ask_with_key(&party(&["ann", "bob", "cy"]), 1, None);
    bench.ask_with_key(&party(&["ann"]), 2, None);
    bench.grant(party(&["bob"]));
    bench.release(&party(&["ann", "bob", "cy"]), 1);
    bench.commit_all();
    assert_eq!(look(&bench), "Allocated 2 ann,bob");
    bench.release(&party(&["ann"]), 2);
    bench.commit_all();
    assert_eq!(look(&bench), "Allocated 1 bob");
}

#[test]
fn a_server_that_only_the_grant_used_is_shut_down_unless_it_shows_a_player_or_was_taken_again() {
    let as_it_is: fn(&mut Server) = |_| {};
    let joined: fn(&mut Server) = |s| _ = s.meta.annotations.insert("here".into(), "1".into());
    let by_agones: fn(&mut Server) =
        |s| _ = s.meta.annotations.insert(LAST_ALLOCATED.into(), "x".into());
    let invited: fn(&mut Server) =
        |s| s.status.lists.get_mut("players").unwrap().values.push("bob".into());
    for (change, wanted) in [
        (as_it_is, "Shutdown 0 "),
        (joined, "Allocated 0 "),
        (by_agones, "Allocated 0 "),
        (invited, "Allocated 0 bob"),
    ] {
        let mut bench = bench_with(&[]);
        let occupancy = Some(Occupancy::Annotation("here".into()));
        bench.rules([("f", FleetTerms { occupancy, ..FleetTerms::default() })]);
        bench.ask_with_key(&party(&["ann"]), 1, None);
        bench.commit_all();
        let mut changed = bench.stored("a");
        change(&mut changed);
        changed.meta.version = Version(5);
        bench.release(&party(&["ann"]), 1);
        bench.see(changed);
        bench.end_write("a", Err(WriteError::Conflict));
        bench.commit_all();
        assert_eq!(look(&bench), wanted);
    }
}

#[test]
fn a_released_key_outlasts_its_server_and_gets_no_other() {
    let mut bench = Bench::with(&["a", "b"]);
    bench.ask_with_key(&whole(), 1, None);
    bench.release(&whole(), 1);
    bench.commit_all();
    bench.step(Event::Gone("a".into()));
    let tickets = [
        bench.release(&whole(), 1),
        bench.ask_with_key(&whole(), 1, None),
        bench.release(&whole(), 2),
    ];
    bench.pass(600);
    assert_eq!(bench.told(tickets), ["a:0", "Released", "NoServer"]);
    assert!(bench.desk.is_idle());
}

#[test]
fn a_release_ends_its_requests_wait() {
    let mut bench = Bench::with(&[]);
    let waiter = bench.ask_with_key(&whole(), 1, Some(bench.now.instant + Duration::from_secs(60)));
    let release = bench.release(&whole(), 1);
    assert_eq!(bench.told([waiter, release]), ["Released", "Released(Cancelled)"]);
}

#[test]
fn a_grant_that_left_no_record_is_not_guessed_at() {
    let (mut bench, mut held) =
        (Bench::with(&[]), granted(&with_list("a", &[]), &seat(), Some(1), 2));
    let ledger = std::sync::Arc::make_mut(held.ledger.as_mut().unwrap());
    ledger.grants[0].format = Format::KeyOnly;
    bench.see(held);
    let release = bench.release(&seat(), 1);
    assert_eq!(bench.told([release]), ["Unrecorded"]);
}

#[test]
fn a_caller_with_no_key_who_left_strands_nothing_and_its_retry_keeps_its_seat() {
    for (retries, retry_leaves, wanted) in [
        (false, false, "Shutdown 0 "),
        (true, false, "Allocated 1 ann"),
        (true, true, "Shutdown 0 "),
    ] {
        let mut bench = bench_with(&[]);
        let first = bench.ask(party(&["ann"]));
        bench.step(Event::Left(first));
        let retry = retries.then(|| bench.ask(party(&["ann"])));
        bench.commit("a", 2);
        bench.commit("a", 3);
        if let Some(retry) = retry.filter(|_| retry_leaves) {
            bench.step(Event::Left(retry));
        }
        bench.commit_all();
        assert_eq!(look(&bench), wanted);
        assert!(bench.desk.is_idle());
    }
}

#[test]
fn a_release_is_answered_when_its_server_comes_back_during_another_write() {
    let mut bench = bench_with(&[]);
    bench.ask_with_key(&seat(), 1, None);
    bench.commit_all();
    let stored = bench.stored("a");
    bench.ask(seat());
    bench.step(Event::Gone("a".into()));
    bench.see(stored);
    let release = bench.release(&seat(), 1);
    bench.commit_all();
    assert_eq!(bench.told([release]), ["a:0"]);
    assert!(bench.desk.is_idle());
}

#[test]
fn a_server_that_only_callers_who_left_were_given_is_shut_down_despite_a_conflict() {
    let mut bench = bench_with(&[]);
    let first = bench.ask(party(&["ann"]));
    bench.step(Event::Left(first));
    let retry = bench.ask(party(&["ann"]));
    let mut changed = Server::clone(&bench.end_write("a", Ok(Version(2))));
    changed.meta.version = Version(3);
    bench.see(changed);
    bench.end_write("a", Err(WriteError::Conflict));
    bench.commit("a", 4);
    bench.step(Event::Left(retry));
    bench.commit_all();
    assert_eq!(look(&bench), "Shutdown 0 ");
}

#[test]
fn a_key_does_not_come_back_when_its_server_is_ready_again_and_allocated_by_another() {
    let mut bench = bench_with(&[]);
    bench.ask_with_key(&whole(), 1, None);
    let mut server = Server::clone(&bench.end_write("a", Ok(Version(2))));
    for (version, state) in
        [(2, State::Allocated), (3, State::Ready), (4, State::Allocated), (5, State::Allocated)]
    {
        server.meta.version = Version(version);
        server.status.state = state;
        bench.see(server.clone());
    }
    let retry = bench.ask_with_key(&whole(), 1, None);
    let release = bench.release(&whole(), 1);
    bench.pass(600);
    assert_eq!(bench.told([retry, release]), ["NoServer"; 2]);
    assert!(bench.calls.is_empty());
}

#[test]
fn a_grant_that_a_restore_undid_is_not_taken_from_the_next_match() {
    let mut bench = bench_with(&[]);
    let caller = bench.ask(party(&["ann"]));
    bench.step(Event::Left(caller));
    bench.commit("a", 2);
    bench.see(granted(&with_list("a", &[]), &party(&["bob"]), None, 9));
    bench.end_write("a", Err(WriteError::Conflict));
    bench.commit_all();
    assert_eq!(look(&bench), "Allocated 1 bob");
}

#[test]
fn a_counter_that_the_game_has_lowered_is_left_and_the_caller_is_told() {
    let lower = |server: &mut Server| server.status.counters.get_mut("seats").unwrap().count -= 1;
    let mut bench = bench_with(&[]);
    (1..=2).for_each(|key| _ = bench.ask_with_key(&seat(), key, None));
    bench.commit_all();
    bench.change("a", lower);
    bench.ask_with_key(&seat(), 3, None);
    let releases = [1, 3].map(|key| {
        bench.commit_all();
        bench.release(&seat(), key)
    });
    bench.commit_all();
    assert_eq!(
        (bench.told(releases), look(&bench).as_str()),
        (["a:2seats", "a:1"], "Allocated 1 ")
    );

    let leaver = bench.ask(party(&["ann"]));
    bench.step(Event::Left(leaver));
    let mut changed = bench.commit_unseen("a", 20);
    lower(&mut changed);
    changed.meta.version = Version(21);
    bench.see(changed);
    bench.end_write("a", Err(WriteError::Conflict));
    bench.commit_all();
    assert_eq!(look(&bench), "Allocated 1 ");
}

#[test]
fn a_new_match_has_none_of_the_annotations_that_the_last_ones_grants_set() {
    let mut bench = bench_with(&[]);
    let mut private = whole();
    private.actions.annotations = Map::from_iter([("password", "x"), ("map", "dust")]);
    bench.grant(private);
    bench.change("a", |server| {
        server.status.state = State::Ready;
        server.meta.annotations.insert("map".into(), "the game's own".into());
    });
    bench.grant(whole());
    assert_eq!(Vec::from_iter(bench.stored("a").meta.annotations.keys()), [LAST_ALLOCATED, "map"]);
}
