//! Searches that take more than one step.

use std::sync::Arc;

use muster_desk::{Order, *};
use muster_model::*;
use muster_selection::{Request, Selector};

use crate::bench::*;

/// Selectors with so many terms that a hundred servers are too many to search in one step. Each
/// wants a server whose label `n` is its own number.
fn costly(selectors: usize) -> Request {
    let term = |key: &str, operator, values| LabelExpression { key: key.into(), operator, values };
    let selector = |n: usize| {
        let mut selector = Selector::default();
        selector.labels.match_expressions = vec![term("x", Operator::DoesNotExist, vec![]); 1000];
        selector
            .labels
            .match_expressions
            .insert(0, term("n", Operator::In, vec![n.to_string().into(), "or this".into()]));
        selector
    };
    Request { selectors: (0..selectors).map(selector).collect(), ..Request::default() }
}

fn numbered(name: &str, number: usize) -> Server {
    let mut server = server(name, State::Ready, 1);
    server.meta.labels = Map::from_iter([("n", number.to_string())]);
    server
}

#[test]
fn long_searches_take_turns_over_many_steps_and_miss_no_server_that_comes_meanwhile() {
    let mut bench = Bench::with(&[]);
    (0..100).for_each(|n| bench.see(server(&format!("g{n}"), State::Ready, 1)));
    bench.see(numbered("second", 1));
    let (long, short, plain) = (bench.wait(costly(1)), bench.ask(costly(2)), bench.ask(whole()));
    bench.commit("g0", 2);
    assert_eq!(bench.told([long, short, plain]), ["pending", "pending", "g0:0"]);
    assert!(bench.calls.is_empty());
    (0..20).for_each(|_| bench.pass(1));
    bench.commit("second", 3);

    let longest = bench.ask(costly(40));
    (0..60).for_each(|_| bench.pass(1));
    bench.see(numbered("for-long", 0));
    bench.see(numbered("searched-for", 12));
    bench.commit("for-long", 4);
    bench.commit("searched-for", 5);
    assert_eq!(bench.told([long, short, longest]), ["for-long:0", "second:0", "searched-for:0"]);
}

#[test]
fn a_searcher_who_leaves_is_let_go_of_at_once() {
    let mut bench = Bench::with(&[]);
    (0..100).for_each(|n| bench.see(server(&format!("g{n}"), State::Ready, 1)));
    let request = Arc::new(costly(40));
    let order = Order { request: request.clone(), ..Order::default() };
    bench.step(Event::Order(TicketId(1), order));
    assert_eq!(Arc::strong_count(&request), 2);
    bench.step(Event::Left(TicketId(1)));
    assert_eq!(Arc::strong_count(&request), 1);
}
