use std::time::Duration;

use muster_desk::{Event, Order, TicketId};
use muster_model::{
    Server, State,
    rule::{Acknowledge, FleetTerms},
};

use crate::bench::*;

fn terms(has_acknowledged: bool) -> FleetTerms {
    let acknowledge = Some(Acknowledge { annotation: "loaded".into(), within: None });
    FleetTerms { acknowledge, has_acknowledged, ..FleetTerms::default() }
}

/// Each server is named after its node, by its first letter.
fn under(terms: FleetTerms, names: &[&str]) -> Bench {
    let mut bench = Bench::with(&[]);
    bench.rules([("arena", terms)]);
    names.iter().for_each(|name| bench.add(name, &name[..1]));
    bench
}

fn proven(names: &[&str]) -> Bench {
    under(terms(true), names)
}

fn copy_stamp(server: &mut Server) {
    let stamp = server.last_allocated().unwrap().clone();
    server.meta.annotations.insert("agones.dev/sdk-loaded".into(), stamp);
}

fn load(bench: &mut Bench, name: &str) {
    bench.change(name, copy_stamp);
}

fn time_out(bench: &mut Bench) {
    bench.pass(11_000);
    bench.commit_all();
}

#[test]
fn a_silent_server_is_shut_down_and_the_request_goes_to_another_node() {
    let mut bench = proven(&["a1", "a2", "a3", "b1"]);
    let ticket = bench.ask(whole());
    bench.commit_all();
    time_out(&mut bench);
    let states = ["a1", "a2", "b1"].map(|name| bench.stored(name).status.state);
    assert_eq!(
        (states, bench.told([ticket])),
        ([State::Shutdown, State::Ready, State::Allocated], ["pending"])
    );
    bench.change("b1", |server| {
        copy_stamp(server);
        server.status.counters.get_mut("seats").unwrap().count = 2;
    });
    assert_eq!(bench.told([ticket]), ["b1:2"]);
}

#[test]
fn a_request_gives_up_after_three_servers() {
    let mut bench = proven(&["a", "b", "c", "d"]);
    let ticket = bench.ask_with_key(&whole(), 1, None);
    bench.commit_all();
    (0..3).for_each(|_| time_out(&mut bench));
    assert_eq!(
        (bench.told([ticket]), bench.stored("d").status.state),
        (["Unavailable"], State::Ready)
    );
}

#[test]
fn a_silent_running_match_only_loses_the_seats_and_an_earlier_acknowledgement_does_not_count() {
    let mut bench = proven(&["a1"]);
    let first = bench.ask(seat());
    bench.commit_all();
    load(&mut bench, "a1");
    bench.add("a2", "a");
    let second = bench.ask(seat());
    bench.commit_all();
    assert_eq!(bench.told([first, second]), ["a1:1", "pending"]);
    time_out(&mut bench);
    load(&mut bench, "a2");
    let running = bench.stored("a1").status;
    assert_eq!((running.state, running.counters[&"seats".into()].count), (State::Allocated, 1));
    assert_eq!(bench.told([second]), ["a2:1"]);
}

#[test]
fn an_acknowledgement_that_beats_the_taking_back_stands() {
    let mut bench = proven(&["a", "b"]);
    let ticket = bench.ask(whole());
    bench.commit_all();
    let mut late = bench.stored("a");
    bench.pass(11_000);
    copy_stamp(&mut late);
    late.meta.version.0 += 1;
    bench.see(late);
    bench.end_write("a", Err(muster_desk::WriteError::Conflict));
    assert_eq!((bench.told([ticket]), bench.calls.len()), (["a:0"], 0));
    assert_eq!(bench.stored("a").status.state, State::Allocated);
}

#[test]
fn a_fleet_that_never_acknowledges_costs_one_wait_and_no_server() {
    let mut bench = under(terms(false), &["a", "b", "c"]);
    let first = bench.ask(whole());
    bench.commit_all();
    time_out(&mut bench);
    assert_eq!(bench.told([first]), ["a never_acknowledged"]);
    assert_eq!(bench.grant(whole()), "b never_acknowledged");
    load(&mut bench, "b");
    assert_eq!(bench.grant(whole()), "pending");
}

#[test]
fn with_a_stale_watch_grants_are_told_and_nothing_is_shut_down() {
    let mut bench = proven(&["a", "b"]);
    let first = bench.ask(whole());
    bench.commit_unseen("a", 100);
    bench.pass(4000);
    let second = bench.ask(whole());
    bench.commit_unseen("b", 101);
    assert_eq!(
        (bench.told([first, second]), bench.calls.len()),
        (["a stale_watch", "b stale_watch"], 0)
    );
}

#[test]
fn a_retry_joins_the_wait_here_or_at_another_replica_and_a_lookup_says_waiting() {
    let [mut bench, mut other] = [proven(&["a", "b"]), proven(&["a", "b"])];
    let tickets = [(); 2].map(|()| bench.ask_with_key(&whole(), 1, None));
    bench.commit_all();
    other.see(bench.stored("a"));
    let elsewhere =
        [other.ask_with_key(&whole(), 1, None), other.look_up(1, None), other.look_up(1, Some(60))];
    other.reply("a", muster_desk::Reply::ReadFailed);
    assert_eq!(
        (bench.told(tickets), other.told(elsewhere)),
        (["pending"; 2], ["pending", "Waiting", "pending"])
    );
    load(&mut bench, "a");
    bench.reply("a", muster_desk::Reply::ReadFailed);
    other.see(bench.stored("a"));
    assert_eq!(
        (bench.told(tickets), other.told(elsewhere)),
        (["a:0"; 2], ["a:0", "Waiting", "Allocated"])
    );
}

#[test]
fn a_caller_who_leaves_or_releases_during_the_wait_keeps_no_server() {
    let mut bench = proven(&["a", "b"]);
    let [left, keyed] = [bench.ask(whole()), bench.ask_with_key(&whole(), 1, None)];
    bench.commit_all();
    bench.step(Event::Left(left));
    let release = bench.release(&whole(), 1);
    bench.commit_all();
    assert_eq!(bench.told([keyed, release]), ["Released", "b:0"]);
    assert_eq!(["a", "b"].map(|name| bench.stored(name).status.state), [State::Shutdown; 2]);
}

#[test]
fn a_caller_with_a_deadline_is_told_in_time_that_nothing_is_allocated() {
    for (seconds, tried) in [(5, 1), (12, 1), (16, 2), (27, 3)] {
        let mut bench = proven(&["a", "b", "c", "d"]);
        let deadline = Some(bench.now.instant + Duration::from_secs(seconds));
        let (id, request) = (TicketId(99), whole().into());
        bench.step(Event::Order(id, Order { request, deadline, ..Order::default() }));
        for _ in 1..seconds * 2 {
            bench.commit_all();
            bench.pass(500);
        }
        let states = ["a", "b", "c", "d"].map(|name| bench.stored(name).status.state);
        assert_eq!(bench.told([id]), ["Unavailable"], "{seconds} s");
        assert_eq!(
            states,
            std::array::from_fn(|n| if n < tried { State::Shutdown } else { State::Ready })
        );
    }
}

#[test]
fn a_seat_that_a_restore_brings_back_is_not_taken_again() {
    for is_listed_before_the_write in [false, true] {
        let mut bench = proven(&["a"]);
        let before = bench.stored("a");
        let ticket = bench.ask(seat());
        bench.commit_all();
        let after = bench.stored("a");
        let listed = if is_listed_before_the_write { before } else { after.clone() };
        let version = listed.meta.version;
        bench.step(Event::Listing("".into()));
        bench.step(Event::Gone("a".into()));
        bench.step(Event::Seen(listed.into()));
        bench.step(Event::Listed("".into(), version));
        assert_eq!(bench.calls.len(), 0);
        bench.see(after);
        load(&mut bench, "a");
        assert_eq!((bench.told([ticket]), bench.calls.len()), (["a:1"], 0));
    }
}

#[test]
fn a_silent_hub_is_tried_once_and_then_passed_over_by_every_replica_until_it_acknowledges() {
    let [mut bench, mut restarted] = [proven(&["a"]), proven(&[])];
    bench.ask(seat());
    bench.commit_all();
    load(&mut bench, "a");
    let join = bench.ask(seat());
    bench.commit_all();
    time_out(&mut bench);
    restarted.see(bench.stored("a"));
    assert_eq!(bench.told([join]), ["NoServer"]);
    assert_eq!(restarted.grant(seat()), "NoServer");
    let waiter = bench.wait(seat());
    load(&mut bench, "a");
    bench.commit_all();
    load(&mut bench, "a");
    assert_eq!(bench.told([waiter]), ["a:2"]);
}

#[test]
fn a_game_has_longer_once_the_rules_status_says_so() {
    let mut bench = proven(&["a", "b"]);
    let ticket = bench.ask(whole());
    bench.commit_all();
    bench.rules([("arena", FleetTerms { waits_longer: true, ..terms(true) })]);
    (0..2).for_each(|_| time_out(&mut bench));
    load(&mut bench, "a");
    assert_eq!(bench.told([ticket]), ["a:0"]);
}

#[test]
fn a_silent_build_costs_a_request_one_server_and_ends_in_a_miss() {
    let mut bench =
        under(FleetTerms { silent_builds: vec!["none".into()], ..terms(true) }, &["a", "b"]);
    let ticket = bench.ask(whole());
    bench.commit_all();
    time_out(&mut bench);
    assert_eq!(
        (bench.told([ticket]), bench.stored("b").status.state),
        (["NoServer"], State::Ready)
    );
}
