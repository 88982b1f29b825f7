use muster_desk::Config;
use muster_model::rule::{FleetTerms, HoldBack};
use muster_selection::Request;

use crate::bench::*;

fn at(priority: u8, request: Request) -> Request {
    Request { priority: priority.try_into().unwrap(), ..request }
}

#[test]
fn waiters_are_served_by_priority_and_then_oldest_first_and_the_lowest_makes_way() {
    let mut bench = Bench::new(Config { max_waiters: 3, ..CONFIG }, &[]);
    let tickets = [0, 0, 0, 5].map(|priority| bench.wait(at(priority, whole())));
    for name in ["a", "b"] {
        bench.add(name, "n");
    }
    bench.commit_all();
    assert_eq!(bench.told(tickets), ["b:0", "pending", "Unavailable", "a:0"]);
}

#[test]
fn queued_writes_go_by_priority_between_servers_and_on_one() {
    let config = Config { max_writes: 1, share_writes: false, ..CONFIG };
    let mut bench = Bench::new(config, &["a", "b", "c"]);
    let tickets = [0, 0, 5].map(|priority| bench.ask(at(priority, whole())));
    bench.commit("a", 2);
    bench.commit("c", 3);
    assert_eq!(bench.told(tickets), ["a:0", "pending", "c:0"]);

    let mut bench = Bench::new(config, &["a"]);
    bench.grant(seat());
    bench.change("a", |server| server.status.counters.get_mut("seats").unwrap().capacity = 9);
    let tickets = [0, 0, 5].map(|priority| bench.ask(at(priority, seat())));
    bench.commit_all();
    assert_eq!(bench.told(tickets), ["a:2", "a:4", "a:3"]);
}

#[test]
fn the_last_ready_servers_are_held_back_until_more_come() {
    let mut bench = Bench::with(&[]);
    let hold_back = Some(HoldBack { servers: 2, for_priority: 5.try_into().unwrap() });
    bench.rules([("arena", FleetTerms { hold_back, ..FleetTerms::default() })]);
    ["a", "b", "c"].into_iter().for_each(|name| bench.add(name, "n"));
    assert_eq!(
        [4, 4, 5].map(|priority| bench.grant(at(priority, whole()))),
        ["a:0", "NoServer", "b:0"]
    );
    let waiter = bench.wait(whole());
    for (name, wanted) in [("d", "pending"), ("e", "c:0")] {
        bench.add(name, "n");
        bench.commit_all();
        assert_eq!(bench.told([waiter]), [wanted]);
    }
}
