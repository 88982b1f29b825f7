use jiff::Timestamp;
use muster_model::{Counter, LAST_ALLOCATED, Map, State, Version, WriteReceipt};
use serde_json::{Value, json};
use tokio::sync::oneshot::{self, Receiver};

use super::*;

struct Bench {
    desk: Desk,
    now: Instant,
}

fn server(name: &str, state: State, version: u64) -> Server {
    let mut server = Server::default();
    server.meta.namespace = "default".into();
    (server.meta.name, server.meta.uid) = (name.into(), name.into());
    (server.meta.version, server.status.state) = (Version(version), state);
    server.status.counters = Map::from_iter([("seats", Counter { count: 0, capacity: 3 })]);
    server
}

fn seat() -> Value {
    let free = json!({"seats": {"minAvailable": 1}});
    json!({
        "selectors": [{"gameServerState": "Allocated", "counters": free}, {"counters": free}],
        "counters": {"seats": {"action": "Increment", "amount": 1}},
    })
}

fn outcome(answer: &mut Receiver<Answer>) -> String {
    match answer.try_recv() {
        Ok(Answer::Done(Ok(Grant { server, .. }))) => {
            format!("{}:{}", server.meta.name, server.status.counters[&"seats".into()].count)
        }
        Ok(Answer::Done(Err(failure))) => failure.name().into(),
        _ => "pending".into(),
    }
}

impl Bench {
    fn with(names: &[&str]) -> Self {
        let mut bench = Self { desk: Desk::new(5, 2), now: Instant::now() };
        names.iter().for_each(|name| bench.see(server(name, State::Ready, 1)));
        bench
    }

    fn step<R>(&mut self, change: impl FnOnce(&mut Desk) -> R) -> R {
        self.desk.step(self.now, change).0
    }

    fn see(&mut self, server: Server) {
        self.step(|desk| desk.see(Arc::new(server)));
    }

    fn ask_until(&mut self, body: Value, wait_until: Option<Instant>) -> Receiver<Answer> {
        let request = muster_wire::validate(&muster_wire::request_from_json(body).unwrap());
        let (reply, answer) = oneshot::channel();
        self.step(|desk| {
            desk.submit(Ticket::new(Arc::new(request.unwrap()), None, wait_until, reply))
        });
        answer
    }

    fn ask(&mut self, body: Value) -> Receiver<Answer> {
        self.ask_until(body, None)
    }

    fn wait(&mut self, body: Value) -> Receiver<Answer> {
        self.ask_until(body, Some(self.now + Duration::from_secs(60)))
    }

    fn begin(&mut self, name: &str) -> Option<Batch> {
        self.step(|desk| desk.begin(&name.into(), Timestamp::UNIX_EPOCH))
    }

    /// Writes a lane's next batch with this outcome, and returns how many shared it.
    fn write(&mut self, name: &str, written: Written) -> usize {
        let batch = self.begin(name).unwrap();
        let callers = batch.tickets().len();
        self.step(|desk| desk.finish(batch, written));
        callers
    }

    fn shown(&self, name: &str) -> Option<(State, u64)> {
        self.desk.index.get(&name.into()).map(|server| (server.status.state, server.meta.version.0))
    }
}

fn committed(version: u64) -> Written {
    Written::Committed(Version(version))
}

#[test]
fn callers_who_come_during_a_write_share_the_next_and_each_sees_its_own_seat() {
    let mut bench = Bench::with(&["a", "b"]);
    let mut answers = vec![bench.ask(seat())];
    let first = bench.begin("a").unwrap();
    answers.extend((0..3).map(|_| bench.ask(seat())));
    assert_eq!(outcome(&mut answers[0]), "pending");
    bench.step(|desk| desk.finish(first, committed(2)));
    assert_eq!((bench.write("a", committed(3)), bench.write("b", committed(4))), (2, 1));
    assert_eq!(Vec::from_iter(answers.iter_mut().map(outcome)), ["a:1", "a:2", "a:3", "b:1"]);
}

#[test]
fn a_caller_who_left_causes_no_write_and_those_behind_are_judged_again() {
    let mut bench = Bench::with(&["a"]);
    drop(bench.ask(json!({})));
    assert!(bench.begin("a").is_none());
    assert_eq!(bench.shown("a"), Some((State::Ready, 1)));

    let (opener, mut joiner) = (bench.ask(seat()), bench.ask(seat()));
    drop(opener);
    assert!(bench.begin("a").is_none());
    bench.write("a", committed(2));
    assert_eq!(outcome(&mut joiner), "a:1");
}

#[test]
fn the_stamp_changes_even_when_the_clock_does_not() {
    let mut bench = Bench::with(&["a"]);
    let stamps = [2, 3].map(|version| {
        let _caller = bench.ask(seat());
        bench.write("a", committed(version));
        bench.desk.index.get(&"a".into()).unwrap().meta.annotations[&LAST_ALLOCATED.into()].clone()
    });
    assert_eq!(stamps, ["1970-01-01T00:00:00.000000000Z", "1970-01-01T00:00:00.000000001Z"]);
}

#[test]
fn a_refused_shared_write_fails_only_the_request_that_is_refused_alone() {
    let mut bench = Bench::with(&["a"]);
    let mut answers = [bench.ask(seat()), bench.ask(seat()), bench.ask(seat())];
    let refused = || Written::Refused("no".into());
    let callers = [refused(), committed(2), refused(), refused(), committed(3)].map(|written| {
        let callers = bench.write("a", written);
        bench.step(|desk| desk.end_hold(&"a".into(), None));
        callers
    });
    assert_eq!(callers, [3, 1, 1, 1, 1]);
    assert_eq!(answers.each_mut().map(outcome), ["a:1", "refused", "a:2"]);
}

#[test]
fn a_server_that_refuses_writes_is_passed_over() {
    let mut bench = Bench::with(&["a", "b", "c"]);
    let mut first = bench.ask(json!({}));
    bench.write("a", Written::Refused("no".into()));
    let mut second = bench.ask(json!({}));
    bench.write("b", committed(2));
    bench.write("c", committed(3));
    assert_eq!([outcome(&mut first), outcome(&mut second)], ["b:0", "c:0"]);
}

#[test]
fn late_news_never_undoes_newer_news() {
    let mut bench = Bench::with(&["a", "b"]);
    let _callers = [bench.ask(json!({})), bench.ask(json!({}))];
    let (a, b) = (bench.begin("a").unwrap(), bench.begin("b").unwrap());
    bench.see(server("a", State::Shutdown, 9));
    bench.step(|desk| desk.forget(&"b".into()));
    bench.step(|desk| (desk.finish(a, committed(2)), desk.finish(b, committed(3))));
    bench.see(server("a", State::Ready, 1));
    assert_eq!((bench.shown("a"), bench.shown("b")), (Some((State::Shutdown, 9)), None));
}

#[test]
fn a_late_event_does_not_revive_a_server_that_a_write_found_gone() {
    let mut bench = Bench::with(&["a"]);
    let mut answer = bench.ask(json!({}));
    bench.write("a", Written::Gone);
    bench.see(server("a", State::Ready, 2));
    assert_eq!((outcome(&mut answer).as_str(), bench.shown("a")), ("no_server", None));
}

#[test]
fn a_relist_keeps_pending_writes() {
    let mut bench = Bench::with(&["a"]);
    let _caller = bench.ask(json!({}));
    bench.see(server("a", State::Ready, 1));
    assert_eq!(outcome(&mut bench.ask(json!({}))), "no_server");
}

#[test]
fn a_server_that_another_replica_holds_is_waited_for_and_not_reported_missing() {
    let mut bench = Bench::with(&["a"]);
    let mut answer = bench.ask(seat());
    bench.write("a", Written::Claimed(Some(9)));
    assert_eq!(outcome(&mut answer), "pending");
    bench.see(server("a", State::Allocated, 2));
    bench.write("a", committed(3));
    assert_eq!(outcome(&mut answer), "a:1");
}

#[test]
fn a_request_that_keeps_losing_ends_in_contention() {
    let mut bench = Bench::with(&["a"]);
    let mut answer = bench.ask(json!({}));
    bench.now += Duration::from_millis(4100);
    for wanted in ["pending", "contention"] {
        bench.write("a", Written::Conflict);
        bench.step(|desk| desk.end_hold(&"a".into(), None));
        assert_eq!(outcome(&mut answer), wanted);
    }
}

#[test]
fn waiters_are_bounded_and_served_oldest_first() {
    let mut bench = Bench::with(&[]);
    let mut answers = [(); 3].map(|()| bench.wait(json!({})));
    bench.see(server("a", State::Ready, 1));
    assert_eq!(outcome(&mut bench.ask(json!({}))), "no_server");
    bench.write("a", committed(2));
    assert_eq!(answers.each_mut().map(outcome), ["a:0", "pending", "unavailable"]);
    bench.step(Desk::close);
    assert_eq!(outcome(&mut answers[1]), "unavailable");
}

#[test]
fn a_waiter_that_loses_its_server_keeps_its_place() {
    let mut bench = Bench::with(&[]);
    let mut answers = [(); 2].map(|()| bench.wait(json!({})));
    bench.see(server("a", State::Ready, 1));
    bench.see(server("a", State::Reserved, 2));
    bench.see(server("b", State::Ready, 3));
    bench.write("b", committed(4));
    assert_eq!(answers.each_mut().map(outcome), ["b:0", "pending"]);
}

#[test]
fn replicas_spread_only_after_a_conflict_with_a_rival_and_then_stay_apart() {
    let names: Vec<_> = (10..90).map(|n| format!("g{n}")).collect();
    let picks = |own, rival: Option<u64>| {
        let mut bench = Bench { desk: Desk::new(own, 0), now: Instant::now() };
        names.iter().for_each(|name| bench.see(server(name, State::Ready, 1)));
        let mut callers = vec![bench.ask(json!({}))];
        let batch = bench.begin("g10").unwrap();
        let mut taken = server("g10", State::Allocated, 2);
        rival.inspect(|&replica| taken.receipts.add_write(WriteReceipt { replica, sequence: 1 }));
        bench.see(taken);
        bench.step(|desk| desk.finish(batch, Written::Conflict));
        callers.extend((0..9).map(|_| bench.ask(json!({}))));
        let picked =
            names[1..].iter().filter(|name| bench.shown(name).unwrap().0 == State::Allocated);
        picked.cloned().collect::<Vec<_>>()
    };
    assert_eq!(picks(1, None), names[1..11]);
    let (one, other) = (picks(1, Some(2)), picks(2, Some(1)));
    assert_eq!((one.len(), other.len()), (10, 10));
    assert!(one.iter().all(|name| !other.contains(name)));
}
