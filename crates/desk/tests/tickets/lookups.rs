use muster_desk::Event;
use muster_model::{RECLAIMED, State, Version};

use crate::bench::*;

#[test]
fn a_lookup_waits_for_the_end_and_names_its_reason_for_fifteen_minutes() {
    type End = fn(&mut Bench);
    let ends: [(End, &str); 6] = [
        (|b| b.change("a", |s| s.status.state = State::Shutdown), "Shutdown a"),
        (|b| b.change("a", |s| s.status.state = State::Unhealthy), "Unhealthy a"),
        (|b| b.change("a", |s| s.status.state = State::RequestReady), "Ready a"),
        (|b| b.step(Event::Gone("a".into())), "Deleted a"),
        (|b| _ = b.release(&whole(), 1), "Released a"),
        (
            |b| {
                b.change("a", |s| {
                    s.status.state = State::Shutdown;
                    s.meta.annotations.insert(RECLAIMED.into(), "empty".into());
                })
            },
            "Reclaimed a",
        ),
    ];
    for (end, wanted) in ends {
        let mut bench = Bench::with(&["a", "b"]);
        bench.ask_with_key(&whole(), 1, None);
        bench.commit_all();
        let tickets = [bench.look_up(1, None), bench.look_up(1, Some(600))];
        assert_eq!(bench.told(tickets), ["Allocated", "pending"]);
        end(&mut bench);
        bench.commit_all();
        bench.step(Event::Gone("a".into()));
        bench.pass(899_000);
        let later = bench.look_up(1, Some(600));
        assert_eq!(bench.told([tickets[1], later]), [wanted; 2]);
        assert_eq!((bench.stored("b").status.state, bench.desk.is_idle()), (State::Ready, true));
    }
}

#[test]
fn an_end_that_a_list_hid_is_not_known() {
    let mut bench = Bench::with(&["a"]);
    bench.ask_with_key(&whole(), 1, None);
    bench.commit_all();
    for event in
        [Event::Listing("".into()), Event::Gone("a".into()), Event::Listed("".into(), Version(9))]
    {
        bench.step(event);
    }
    let ticket = bench.look_up(1, None);
    bench.pass(250);
    assert_eq!(bench.told([ticket]), ["Unknown"]);
}
