//! Seats on a slow API server, with a write for each.

use muster_desk::Config;
use muster_model::{List, Map, State};
use muster_selection::{ListAction, ListTerm, Request};

use crate::bench::*;

/// Its desk has learnt that a write takes 100 ms.
fn slow(names: &[&str]) -> Bench {
    let mut bench = Bench::new(Config { share_writes: false, ..CONFIG }, &[]);
    for n in 0..8 {
        bench.add(&format!("z{n}"), "n");
        bench.ask(whole());
        bench.pass(100);
        bench.commit_all();
        bench.change(&format!("z{n}"), |server| server.status.state = State::Shutdown);
    }
    for name in names {
        let mut hub = server(name, State::Ready, bench.version + 1);
        hub.status.counters.get_mut("seats").unwrap().capacity = 99;
        hub.status.lists = Map::from_iter([("players", List { capacity: 99, values: Vec::new() })]);
        bench.see(hub);
    }
    bench
}

fn rejoin_or_join(player: &str) -> Request {
    let mut request = seat();
    let mut rejoin = request.selectors[0].clone();
    rejoin.lists = Map::from_iter([(
        "players",
        ListTerm { contains: Some(player.into()), ..Default::default() },
    )]);
    request.selectors.insert(0, rejoin);
    request.actions.lists = Map::from_iter([(
        "players",
        ListAction { add: vec![player.into()], ..Default::default() },
    )]);
    request
}

#[test]
fn a_request_that_would_queue_for_long_takes_the_next_server_unless_there_is_none() {
    let mut bench = slow(&["a", "b"]);
    let tickets = [(); 8].map(|()| bench.ask(seat()));
    bench.commit_all();
    assert_eq!(bench.told(tickets), ["a:1", "a:2", "a:3", "b:1", "b:2", "b:3", "a:4", "b:4"]);
}

#[test]
fn a_players_own_server_is_waited_for() {
    let mut bench = slow(&["a", "b"]);
    let tickets = ["ann", "bob", "cy", "ann", "di"].map(|player| bench.ask(rejoin_or_join(player)));
    bench.commit_all();
    assert_eq!(bench.told(tickets), ["a:1", "a:2", "a:3", "a:4", "b:1"]);
}

#[test]
fn a_queue_that_formed_before_writes_were_known_to_be_slow_is_spread() {
    let mut bench = Bench::new(Config { share_writes: false, ..CONFIG }, &["a", "b"]);
    ["a", "b"].into_iter().for_each(|name| {
        bench.change(name, |server| server.status.counters.get_mut("seats").unwrap().capacity = 99)
    });
    (0..20).for_each(|_| _ = bench.ask(seat()));
    assert_eq!(bench.calls.len(), 1);
    bench.pass(100);
    bench.commit("a", 9);
    assert_eq!(bench.calls.len(), 2);
}
