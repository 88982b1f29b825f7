//! The order in which a scale-down takes servers.

use muster_model::{Fleet, Scheduling, Server, Text};

/// The live, unprotected servers, first to go first. `node_load` counts a node's Ready and
/// Allocated servers.
pub fn removal_order<'a>(
    fleet: &Fleet,
    servers: impl IntoIterator<Item = &'a Server>,
    node_load: &dyn Fn(&Text) -> u32,
) -> Vec<&'a Server> {
    let removable = |server: &&Server| server.is_live() && !server.is_protected();
    let mut servers: Vec<_> = servers.into_iter().filter(removable).collect();
    let priorities =
        |server: &Server| Vec::from_iter(fleet.priorities.iter().map(|p| p.rank(server)));
    match fleet.scheduling {
        Scheduling::Packed => servers.sort_by_cached_key(|&server| {
            let (node, started) =
                (&server.status.node_name, !server.status.state.is_before_ready());
            let load = (!node.is_empty()).then(|| node_load(node));
            (load, node, started, priorities(server), &server.meta.name)
        }),
        Scheduling::Distributed => {
            servers.sort_by_cached_key(|&server| {
                (priorities(server), server.meta.created, &server.meta.name)
            });
        }
    }
    servers
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use muster_model::State::{self, *};

    use super::*;

    fn order(scheduling: Scheduling) -> String {
        let servers: [(&str, &str, State); 8] = [
            ("f", "full", Ready),
            ("a", "light", Ready),
            ("b", "light", Scheduled),
            ("n", "", Starting),
            ("e", "full", Ready),
            ("x", "light", Reserved),
            ("y", "light", Allocated),
            ("z", "light", Shutdown),
        ];
        let servers =
            Vec::from_iter(servers.into_iter().zip(0..).map(|((name, node, state), age)| {
                let mut server = Server::default();
                server.meta.name = name.into();
                server.meta.created = Timestamp::from_second(age).unwrap();
                server.status.node_name = node.into();
                server.status.state = state;
                server
            }));
        let load = |node: &Text| if node == "full" { 9 } else { 2 };
        let fleet = Fleet { scheduling, ..Fleet::default() };
        removal_order(&fleet, &servers, &load)
            .iter()
            .map(|server| server.meta.name.as_str())
            .collect()
    }

    #[test]
    fn packed_empties_the_lightest_node_and_spares_ready_servers_within_it() {
        assert_eq!(order(Scheduling::Packed), "nbaef");
    }

    #[test]
    fn distributed_takes_the_oldest() {
        assert_eq!(order(Scheduling::Distributed), "fabne");
    }
}
