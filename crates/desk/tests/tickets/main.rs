//! Single situations at the desk, one event at a time.

#![allow(clippy::unwrap_used, clippy::panic)]

mod acknowledgements;
mod bench;
mod handover;
mod keys;
mod lookups;
mod priority;
mod queues;
mod release;
mod rules;
mod searches;
mod waiting;

use std::sync::Arc;

use bench::*;
use muster_desk::{Order, *};
use muster_model::*;
use muster_selection::{CounterAction, Request, Wanted};

#[test]
fn callers_who_come_during_a_write_share_the_next_and_each_sees_its_own_seat() {
    let mut bench = Bench::with(&["a", "b"]);
    let tickets = [(); 4].map(|()| bench.ask(seat()));
    assert_eq!(bench.told(tickets), ["pending"; 4]);
    assert_eq!([bench.commit("a", 2), bench.commit("a", 3), bench.commit("b", 4)], [1, 3, 1]);
    assert_eq!(bench.told(tickets), ["a:1", "a:2", "a:3", "b:1"]);
}

#[test]
fn each_request_has_its_own_write_when_sharing_is_off_or_it_has_no_tally_action() {
    let uncounted = Request { actions: Default::default(), ..seat() };
    for (share_writes, by_rule, request) in
        [(false, None, seat()), (true, Some(false), seat()), (true, None, uncounted)]
    {
        let mut bench = Bench::new(Config { share_writes, ..CONFIG }, &["a"]);
        bench.change("a", |a| a.meta.labels = Map::from_iter([(FLEET_LABEL, "f")]));
        bench.rules([("f", rule::FleetTerms { shared_writes: by_rule, ..Default::default() })]);
        (0..3).for_each(|_| _ = bench.ask(request.clone()));
        for writes in 1..=3 {
            bench.commit("a", 2 + writes);
            assert_eq!(bench.answers.len() as u64, writes);
        }
    }
}

#[test]
fn a_caller_who_left_causes_no_write_and_those_behind_are_judged_again() {
    let mut bench = Bench::new(Config { max_writes: 1, ..CONFIG }, &["a", "b"]);
    let mut filler = seat();
    filler.actions.counters =
        Map::from_iter([("seats", CounterAction { capacity: None, change: Some(3) })]);
    bench.ask(filler);
    let (opener, joiner) = (bench.ask(seat()), bench.ask(seat()));
    bench.step(Event::Left(opener));
    bench.commit("a", 2);
    bench.commit("b", 3);
    assert_eq!(bench.told([opener, joiner]), ["pending", "b:1"]);
    assert!(bench.desk.is_idle());
}

#[test]
fn the_stamp_changes_even_when_the_clock_does_not() {
    let mut bench = Bench::with(&["a"]);
    let stamps = [2, 3].map(|version| {
        bench.ask(seat());
        bench.end_write("a", Ok(Version(version))).meta.annotations[&LAST_ALLOCATED.into()].clone()
    });
    assert_eq!(stamps, ["1970-01-01T00:00:00.000000000Z", "1970-01-01T00:00:00.000000001Z"]);
}

#[test]
fn a_refused_shared_write_fails_only_the_request_that_is_refused_alone() {
    let mut bench = Bench::with(&["a"]);
    let tickets = [(); 3].map(|()| bench.ask(seat()));
    bench.commit("a", 2);
    bench.end_write("a", refused());
    bench.end_write("a", refused());
    bench.end_hold("a");
    bench.end_write("a", refused());
    bench.commit("a", 3);
    assert_eq!(bench.told(tickets), ["a:1", "Refused", "a:2"]);
}

#[test]
fn a_server_that_refuses_writes_is_passed_over() {
    let mut bench = Bench::with(&["a", "b", "c"]);
    let first = bench.ask(whole());
    bench.end_write("a", refused());
    let second = bench.ask(whole());
    bench.commit("b", 2);
    bench.commit("c", 3);
    assert_eq!(bench.told([first, second]), ["b:0", "c:0"]);
}

#[test]
fn late_news_never_undoes_newer_news() {
    let mut bench = Bench::with(&["a", "b"]);
    (0..2).for_each(|_| _ = bench.ask(whole()));
    bench.see(server("a", State::Shutdown, 9));
    bench.step(Event::Gone("b".into()));
    bench.commit("a", 2);
    bench.commit("b", 3);
    bench.see(server("a", State::Ready, 1));
    assert_eq!((bench.shown("a"), bench.shown("b")), (Some((State::Shutdown, 9)), None));
}

#[test]
fn a_reply_from_before_a_restore_does_not_hide_the_restored_server() {
    let mut bench = Bench::with(&["a"]);
    bench.ask(whole());
    bench.step(Event::Gone("a".into()));
    bench.see(server("a", State::Ready, 1));
    bench.commit("a", 50);
    assert_eq!(bench.shown("a"), Some((State::Ready, 1)));
}

#[test]
fn a_late_event_does_not_revive_a_server_that_a_write_found_gone() {
    let mut bench = Bench::with(&["a"]);
    let ticket = bench.ask(whole());
    bench.end_write("a", Err(WriteError::Gone));
    bench.see(server("a", State::Ready, 2));
    assert_eq!((bench.told([ticket]), bench.shown("a")), (["NoServer"], None));
}

#[test]
fn a_relist_keeps_pending_writes() {
    let mut bench = Bench::with(&["a"]);
    bench.ask(whole());
    bench.see(server("a", State::Ready, 1));
    let second = bench.ask(whole());
    assert_eq!(bench.told([second]), ["NoServer"]);
}

#[test]
fn a_request_that_keeps_losing_ends_in_contention() {
    let mut bench = Bench::with(&["a"]);
    let ticket = bench.ask(whole());
    bench.pass(4100);
    for wanted in ["pending", "Contention"] {
        bench.end_write("a", Err(WriteError::Conflict));
        bench.end_hold("a");
        assert_eq!(bench.told([ticket]), [wanted]);
    }
}

#[test]
fn waiters_are_bounded_and_served_oldest_first() {
    let mut bench = Bench::with(&[]);
    let [first, second, third] = [(); 3].map(|()| bench.wait(whole()));
    bench.see(server("a", State::Ready, 1));
    let later = bench.ask(whole());
    bench.commit("a", 2);
    assert_eq!(
        bench.told([first, second, third, later]),
        ["a:0", "pending", "Unavailable", "NoServer"]
    );
    bench.step(Event::Close);
    assert_eq!(bench.told([second]), ["Elsewhere"]);
}

#[test]
fn a_waiter_that_loses_its_server_keeps_its_place() {
    let mut bench = Bench::with(&[]);
    let tickets = [(); 2].map(|()| bench.wait(whole()));
    bench.see(server("a", State::Ready, 1));
    bench.see(server("a", State::Reserved, 2));
    bench.end_write("a", Err(WriteError::Conflict));
    bench.see(server("b", State::Ready, 3));
    bench.commit("b", 4);
    assert_eq!(bench.told(tickets), ["b:0", "pending"]);
}

#[test]
fn a_waiter_for_a_friend_wakes_when_the_friend_joins() {
    let mut bench = Bench::with(&["a"]);
    let mut request = whole();
    request.selectors[0].state = Wanted::Allocated;
    let term = muster_selection::ListTerm { contains: Some("ann".into()), ..Default::default() };
    request.selectors[0].lists = Map::from_iter([("players", term)]);
    let ticket = bench.wait(request);
    let mut joined = server("a", State::Allocated, 2);
    joined.status.lists =
        Map::from_iter([("players", List { capacity: 2, values: vec!["ann".into()] })]);
    bench.see(joined);
    bench.commit("a", 3);
    assert_eq!(bench.told([ticket]), ["a:0"]);
}

#[test]
fn a_long_queue_is_written_in_order_and_leaves_when_its_server_does() {
    let mut bench = Bench::with(&[]);
    let mut roomy = server("a", State::Ready, 1);
    roomy.status.counters = Map::from_iter([("seats", Counter { count: 0, capacity: 1000 })]);
    bench.see(roomy);
    let own_match = |n: u32| {
        let mut request = seat();
        request.actions.annotations = Map::from_iter([("match", n.to_string())]);
        request
    };
    let tickets = Vec::from_iter((0..500).map(|n| bench.ask(own_match(n))));
    bench.step(Event::Left(tickets[1]));
    assert_eq!([bench.commit("a", 2), bench.commit("a", 3)], [1, 2]);
    bench.see(server("a", State::Shutdown, 9));
    bench.end_write("a", Err(WriteError::Conflict));
    assert_eq!(bench.told([tickets[2], tickets[3], tickets[499]]), ["a:2", "NoServer", "NoServer"]);
}

#[test]
fn a_caller_who_leaves_is_let_go_of_while_the_write_before_it_hangs() {
    let mut bench = Bench::with(&["a"]);
    bench.ask(seat());
    let request = Arc::new(seat());
    let order = Order { request: request.clone(), ..Order::default() };
    bench.step(Event::Order(TicketId(9), order));
    bench.step(Event::Left(TicketId(9)));
    bench.pass(600);
    assert_eq!(Arc::strong_count(&request), 1);
    bench.commit("a", 2);
    assert!(bench.desk.is_idle());
    assert_eq!(
        bench.desk.index().get(&"a".into()).unwrap().status.counters[&"seats".into()].count,
        1
    );
}
