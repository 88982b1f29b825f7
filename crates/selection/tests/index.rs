//! The index against a naive filter and sort.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use muster_model::{
    Counter, FLEET_LABEL, LabelExpression, List, Map, Operator, Priority, Scheduling, Server,
    SortOrder, State, TallyKind, Text, Uid,
};
use muster_selection::{
    Bookmark, Bounds, Budget, Census, CounterAction, CounterTerm, Handling, Index, ListAction,
    ListTerm, Ranking, Request, Selector, Wanted,
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

fn text(choices: &'static [&'static str]) -> impl Strategy<Value = Text> {
    select(choices).prop_map(Text::from)
}

prop_compose! {
    fn server()(
        id in 0..150,
        node in 0..8,
        state in select(&[State::Ready, State::Ready, State::Allocated, State::Reserved][..]),
        deleting in prop::bool::weighted(0.05),
        fleet in text(&["arena", "arena", "arena", "lobby"]),
        map in option::of(text(&["dust", "nuke"])),
        seats in option::weighted(0.8, 0..5i64),
        players in option::weighted(0.8, vec(text(&["ann", "bob"]), 0..3)),
    ) -> Server {
        let mut server = Server::default();
        server.meta.namespace = if id % 10 == 0 { "other" } else { "games" }.into();
        server.meta.name = format!("g{id}").into();
        server.meta.uid = server.meta.name.as_str().into();
        server.meta.deleted = deleting.then(Default::default);
        let map = map.map(|map| ("map", map));
        server.meta.labels = map.into_iter().chain([(FLEET_LABEL, fleet)]).collect();
        server.status.node_name = format!("n{node}").into();
        server.status.state = state;
        server.status.counters =
            Map::from_iter(seats.map(|count| ("seats", Counter { count, capacity: 4 })));
        server.status.lists =
            Map::from_iter(players.map(|values| ("players", List { capacity: 3, values })));
        server
    }
}

prop_compose! {
    fn priority()(
        (kind, key) in select(&[(TallyKind::Counter, "seats"), (TallyKind::List, "players")][..]),
        order in select(&[SortOrder::Ascending, SortOrder::Descending][..]),
    ) -> Priority {
        Priority { kind, key: key.into(), order }
    }
}

prop_compose! {
    fn query()(
        state in select(&[Wanted::Ready, Wanted::Allocated][..]),
        fleet in option::of(text(&["arena", "arena", "lobby", "none"])),
        operator in option::weighted(0.3, select(&[Operator::In, Operator::NotIn][..])),
        free in option::weighted(0.3, 0..3i64),
        friend in option::weighted(0.2, text(&["ann"])),
        scheduling in select(&[Scheduling::Packed, Scheduling::Distributed][..]),
        priorities in vec(priority(), 0..3),
        party in option::weighted(0.4, vec(text(&["ann", "bob", "cy"]), 0..4)),
        seats in option::weighted(0.2, -2..3i64),
        handling in select(&[Handling::Seats, Handling::Strict, Handling::Lenient][..]),
        repeats in select(&[1, 1, 400][..]),
        is_heavy in prop::bool::weighted(0.3),
    ) -> Request {
        let mut selector = Selector { state, ..Selector::default() };
        selector.labels.match_labels = Map::from_iter(fleet.map(|fleet| (FLEET_LABEL, fleet)));
        selector.labels.match_expressions.extend(operator.map(|operator| {
            LabelExpression { key: "map".into(), operator, values: vec!["dust".into()] }
        }));
        selector.counters = Map::from_iter(free.map(|min| {
            ("seats", CounterTerm { available: Bounds { min, max: 0 }, ..CounterTerm::default() })
        }));
        selector.lists = Map::from_iter(friend.map(|friend| {
            ("players", ListTerm { contains: Some(friend), ..ListTerm::default() })
        }));
        // So many terms that even these few servers are too many to scan at once.
        let absent = LabelExpression { key: "x".into(), operator: Operator::DoesNotExist, values: vec![] };
        selector.labels.match_expressions.extend(vec![absent; if is_heavy { 1500 } else { 0 }]);
        let ranking = Ranking { scheduling, priorities };
        let mut request = Request { namespace: "games".into(), selectors: vec![selector], ranking, ..Request::default() };
        request.handling = handling;
        // The more values a request adds, the fewer servers may have one before it counts as common.
        let party = party.map(|party| vec![party; repeats].concat());
        request.actions.lists = Map::from_iter(party.map(|add| ("players", ListAction { add, ..ListAction::default() })));
        request.actions.counters = Map::from_iter(seats.map(|n| ("seats", CounterAction { capacity: None, change: Some(n) })));
        request
    }
}

fn naive(servers: &BTreeMap<Uid, Server>, request: &Request) -> Vec<Text> {
    let ranking = &request.ranking;
    let on_node = |server: &Server, state| {
        let here = servers.values().filter(|s| s.status.node_name == server.status.node_name);
        let count = here.filter(|s| s.status.state == state).count();
        Reverse(if ranking.scheduling == Scheduling::Packed { count } else { 0 })
    };
    let by_priority = |server: &Server, priority: &Priority| {
        let sign = if priority.order == SortOrder::Ascending { 1 } else { -1 };
        let tally = server.tally(priority.kind, &priority.key);
        (tally.is_none(), tally.map(|tally| sign * (tally.capacity - tally.count)))
    };
    let mut found: Vec<_> =
        servers.values().filter(|s| s.meta.namespace == "games" && request.matches(s)).collect();
    found.sort_by_cached_key(|s| {
        let priorities: Vec<_> = ranking.priorities.iter().map(|p| by_priority(s, p)).collect();
        (on_node(s, State::Allocated), on_node(s, State::Ready), priorities, &s.meta.name)
    });
    found.into_iter().map(|server| server.meta.name.clone()).collect()
}

proptest! {
    #![proptest_config(Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn matches_come_in_the_naive_order(
        queries in vec(query(), 1..50),
        changes in vec((server(), prop::bool::weighted(0.2), any::<prop::sample::Index>()), 400),
    ) {
        let (mut index, mut servers) = (Index::default(), BTreeMap::new());
        let games = Text::from("games");
        for (server, remove, query) in changes {
            if remove {
                index.remove(&server.meta.uid);
                servers.remove(&server.meta.uid);
            } else {
                index.insert(Arc::new(server.clone()));
                servers.insert(server.meta.uid.clone(), server);
            }
            // A view that is under way meets changes between its slices.
            let (request, mut budget) = (query.get(&queries), Budget::slice());
            index.build(&mut Budget::slice());
            let search = index.search(request, 0, &mut Budget::slice());
            let Ok(matches) = index.matches(&search, &request.selectors[0], 1, &mut budget) else { continue };
            let mut found: Vec<_> = matches.map(|found| found.server.meta.name.clone()).collect();
            let ranking = &request.ranking;
            if ranking.scheduling == Scheduling::Distributed && ranking.priorities.is_empty() {
                found.sort();
            }
            prop_assert_eq!(found, naive(&servers, request));
        }
        let fleets: BTreeSet<_> = servers.values().filter_map(Server::fleet).collect();
        prop_assert_eq!(BTreeSet::from_iter(index.fleets()), fleets);
        let mut census = Census::default();
        servers.values().filter(|s| s.meta.namespace == games).for_each(|s| census.add(s));
        prop_assert_eq!(index.census(&games, None).map(Census::to_string), Some(census.to_string()));
    }

    #[test]
    fn pages_are_in_the_naive_order_and_show_an_unchanged_server_once(
        request in query(),
        first in vec(server(), 200),
        changes in vec(server(), 0..60),
        limit in 1..9_usize,
    ) {
        let (request, mut index) = (request.in_a_fixed_order(), Index::default());
        first.iter().for_each(|server| index.insert(Arc::new(server.clone())));
        let servers = BTreeMap::from_iter(first.into_iter().map(|one| (one.meta.uid.clone(), one)));
        let mut list = |changes: &[Server]| {
            let (mut names, mut from, mut changes) = (Vec::new(), Some(Bookmark::default()), changes.chunks(5));
            while let Some(bookmark) = &from {
                index.build(&mut Budget::slice());
                let Ok(page) = index.page(&request, 0, (bookmark, limit), |_| true, &mut Budget::slice()) else { continue };
                names.extend(page.servers.iter().map(|server| server.meta.name.clone()));
                from = page.next;
                changes.next().into_iter().flatten().for_each(|one| index.insert(Arc::new(one.clone())));
            }
            names
        };
        let mut expected = naive(&servers, &request);
        prop_assert_eq!(&list(&[]), &expected);
        let mut found = list(&changes);
        for names in [&mut expected, &mut found] {
            names.retain(|name| changes.iter().all(|changed| changed.meta.name != *name));
            names.sort();
        }
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn distributed_is_uniform_with_and_without_a_view() {
    for count in [10, 50] {
        let mut index = Index::default();
        for n in 0..count {
            let mut server = Server::default();
            server.meta.uid = n.to_string().into();
            server.status.state = State::Ready;
            index.insert(Arc::new(server));
        }
        let ranking = Ranking { scheduling: Scheduling::Distributed, priorities: vec![] };
        let request = Request { ranking, ..Request::default() };
        let (mut seeds, mut picks) = (fastrand::Rng::with_seed(3), BTreeMap::<Uid, u32>::new());
        for _ in 0..count * 400 {
            let seed = seeds.u64(..);
            let search = index.search(&request, 0, &mut Budget::slice());
            let pick = index
                .matches(&search, &Selector::default(), seed, &mut Budget::slice())
                .unwrap()
                .next();
            *picks.entry(pick.unwrap().server.meta.uid.clone()).or_default() += 1;
        }
        assert_eq!(picks.len(), count);
        assert!(picks.values().all(|n| (320..480).contains(n)), "{picks:?}");
    }
}
