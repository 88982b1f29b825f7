//! The fleet and server metrics that Agones' controller would export, by its names.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use muster_cluster::Change;
use muster_model::{Name, Server, State};
use muster_serve::metrics::{GaugeVec, Metrics, retain};

use crate::store::Store;

fn fleet_of(server: &Server) -> &str {
    server.fleet().map_or("none", |fleet| fleet)
}

pub(crate) fn export(metrics: &Metrics, store: &Arc<Store>) {
    let by_state = &["namespace", "fleet_name", "type"];
    let entered =
        metrics.counters("agones_gameservers_total", "Servers that entered each state", by_state);
    let allocations = metrics.counters(
        "agones_gameservers_allocations_total",
        "Servers that turned Allocated",
        &by_state[..2],
    );
    let counters = [entered.clone(), allocations.clone()];
    store.servers.observe(move |old, change| {
        if let (Some(old), Change::Seen(new)) = (old, change)
            && old.status.state != new.status.state
        {
            entered
                .with_label_values(&[&new.meta.namespace, fleet_of(old), new.status.state.name()])
                .inc();
            if new.status.state == State::Allocated {
                allocations.with_label_values(&[&new.meta.namespace, fleet_of(old)]).inc();
            }
        }
    });

    let all = [
        metrics.gauges(
            "agones_fleets_replicas_count",
            "A Fleet's servers",
            &["namespace", "name", "type"],
        ),
        metrics.gauges(
            "agones_fleet_counters",
            "A counter, summed over a Fleet",
            &["namespace", "name", "counter", "type"],
        ),
        metrics.gauges(
            "agones_fleet_lists",
            "A list, summed over a Fleet",
            &["namespace", "name", "list", "type"],
        ),
        metrics.gauges("agones_gameservers_count", "Servers in each state", by_state),
        metrics.gauges("agones_nodes_count", "Nodes that have servers", &["empty"]),
    ];
    let store = store.clone();
    metrics.on_scrape(move || {
        all.iter().for_each(GaugeVec::reset);
        show(&store, &all);
        let exists = |namespace: &str, fleet: &str| {
            fleet == "none" || store.fleets.find(&Name::new(namespace, fleet)).is_some()
        };
        counters.iter().for_each(|counter| {
            retain(counter, |label| exists(label.get("namespace"), label.get("fleet_name")))
        });
    });
}

fn show(store: &Store, [replicas, counters, lists, by_state, nodes]: &[GaugeVec; 5]) {
    let servers = store.servers.all();
    let mut fleets = HashMap::<(&str, &str), Vec<&Server>>::default();
    servers.iter().for_each(|server| {
        fleets.entry((&server.meta.namespace, fleet_of(server))).or_default().push(server)
    });
    for fleet in store.fleets.all() {
        let (namespace, name) = (fleet.meta.namespace.as_str(), fleet.meta.name.as_str());
        let status = fleet.count(fleets.get(&(namespace, name)).into_iter().flatten().copied());
        let sizes = [
            ("total", status.replicas),
            ("ready", status.ready_replicas),
            ("reserved", status.reserved_replicas),
            ("allocated", status.allocated_replicas),
            ("desired", fleet.replicas),
        ];
        sizes.iter().for_each(|(kind, count)| {
            replicas.with_label_values(&[namespace, name, kind]).set((*count).into())
        });
        for (gauge, sums) in [(counters, &status.counters), (lists, &status.lists)] {
            for (key, sum) in sums.iter() {
                let parts = [
                    ("total_count", sum.count),
                    ("total_capacity", sum.capacity),
                    ("allocated_count", sum.allocated_count),
                    ("allocated_capacity", sum.allocated_capacity),
                ];
                parts.iter().for_each(|(kind, value)| {
                    gauge.with_label_values(&[namespace, name, key, kind]).set(*value as f64)
                });
            }
        }
    }
    for ((namespace, fleet), servers) in fleets {
        let mut states = HashMap::<State, u32>::default();
        servers.iter().for_each(|server| *states.entry(server.status.state).or_default() += 1);
        states.iter().for_each(|(state, count)| {
            by_state.with_label_values(&[namespace, fleet, state.name()]).set((*count).into())
        });
    }
    let in_use: HashSet<_> = servers.iter().map(|server| &server.status.node_name).collect();
    nodes.with_label_values(&["false"]).set(in_use.len() as f64);
}
