//! One desk stops deciding, and another begins.

use std::time::Duration;

use muster_desk::{Config, Event, Order, TicketId};
use muster_model::State;
use muster_selection::Request;

use crate::bench::*;

#[test]
fn whatever_waits_is_sent_away_and_so_is_whatever_would() {
    let mut bench = Bench::with(&[]);
    let waiter = bench.ask_with_key(&whole(), 1, Some(bench.now.instant + Duration::from_secs(60)));
    let (now, later) = (bench.look_up(1, None), bench.look_up(1, Some(60)));
    bench.step(Event::PassOn);
    let late = bench.wait(whole());
    assert_eq!(
        bench.told([now, waiter, later, late]),
        ["Waiting", "Elsewhere", "Elsewhere", "Elsewhere"]
    );
    bench.step(Event::Decide { from: bench.now.instant });
    let again = bench.wait(whole());
    assert_eq!(bench.told([again]), ["pending"]);
}

#[test]
fn requests_that_come_from_the_last_leader_keep_their_order() {
    let mut bench = Bench::new(Config { max_waiters: 9, ..CONFIG }, &["a", "b"]);
    bench.pass(10_000);
    let now = bench.now.instant;
    bench.step(Event::Decide { from: now + Duration::from_millis(150) });
    let tickets = [(1, 0, 1), (2, 0, 9), (3, 5, 0)].map(|(id, priority, age)| {
        let request = Request { priority: u8::try_into(priority).unwrap(), ..whole() }.into();
        let (arrived, wait_until) = (now - Duration::from_secs(age), now + Duration::from_secs(60));
        let order = Order {
            request,
            arrived: Some(arrived),
            wait_until: Some(wait_until),
            ..Order::default()
        };
        bench.step(Event::Order(TicketId(id), order));
        TicketId(id)
    });
    bench.pass(150);
    bench.commit_all();
    assert_eq!(bench.told(tickets), ["pending", "b:0", "a:0"]);
}

#[test]
fn ends_are_known_to_the_next_for_the_rest_of_their_time() {
    let (mut old, mut new) = (Bench::with(&["a"]), Bench::with(&[]));
    old.ask_with_key(&whole(), 1, None);
    old.commit_all();
    old.change("a", |server| server.status.state = State::Unhealthy);
    old.ask_with_key(&whole(), 2, Some(old.now.instant + Duration::from_secs(60)));
    old.release(&whole(), 2);
    [&mut old, &mut new].into_iter().for_each(|bench| bench.pass(600_000));
    new.step(Event::Endings(old.desk.endings(old.now)));
    let known = [new.look_up(1, None), new.ask_with_key(&whole(), 2, None)];
    new.pass(301_000);
    let forgotten = new.look_up(1, Some(0));
    assert_eq!(
        (new.told(known), new.told([forgotten])),
        (["Unhealthy a", "Released"], ["Unknown"])
    );
}

#[test]
fn a_leader_that_gives_way_while_it_gathers_decides_nothing() {
    let mut bench = Bench::with(&["a"]);
    bench.step(Event::Decide { from: bench.now.instant + Duration::from_millis(150) });
    let gathered = bench.wait(whole());
    bench.step(Event::PassOn);
    assert_eq!(bench.told([gathered]), ["Elsewhere"]);
}
