//! Waiting requests beside a server that another writer is changing.

use muster_desk::{Config, WriteError};
use muster_model::State;

use crate::bench::*;

fn after_a_lost_race() -> (Bench, [muster_desk::TicketId; 3]) {
    let mut bench = Bench::new(Config { max_waiters: 9, ..CONFIG }, &[]);
    let waiters = [(); 3].map(|()| bench.wait(whole()));
    bench.see(server("a", State::Ready, 1));
    bench.end_write("a", Err(WriteError::Conflict));
    (bench, waiters)
}

#[test]
fn the_others_go_on_waiting_and_get_the_next_server_before_a_new_request() {
    let (mut bench, waiters) = after_a_lost_race();
    assert_eq!(bench.desk.waiting(), 2);
    bench.see(server("b", State::Ready, 2));
    let newcomer = bench.ask(whole());
    bench.see(server("a", State::Allocated, 3));
    bench.commit_all();
    assert_eq!(bench.told([waiters[1], newcomer]), ["b:0", "NoServer"]);
}

#[test]
fn they_are_offered_the_server_if_the_one_who_lost_it_has_left() {
    let (mut bench, waiters) = after_a_lost_race();
    bench.step(muster_desk::Event::Left(waiters[0]));
    bench.end_hold("a");
    bench.commit_all();
    assert_eq!(bench.told([waiters[1], waiters[2]]), ["a:0", "pending"]);
}
