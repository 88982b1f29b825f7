//! A scaler's Fleets at one moment, and the same in the form that the step takes.

use std::sync::Arc;

use muster_fleet::Diagnosis;
use muster_model::{Fleet, FleetDemand, Server, Text, rule::Rulebook};
use muster_policy::{Knowledge, Member, Situation};

pub(crate) struct FleetView {
    /// The Fleet itself, and then those of its overflow.
    pub parts: Vec<Part>,
    pub demand: FleetDemand,
    pub knowledge: Knowledge,
    pub book: Arc<Rulebook>,
}

pub(crate) struct Part {
    pub fleet: Arc<Fleet>,
    /// Its maximum, if it is in the overflow.
    pub most: Option<i32>,
    pub servers: Vec<Arc<Server>>,
    pub diagnosis: Diagnosis,
}

impl FleetView {
    /// Lends it to `look`; `None` if there is no such Fleet.
    pub fn show<R>(
        view: Option<&Self>,
        node_load: &dyn Fn(&Text) -> u32,
        look: impl FnOnce(Option<Situation>) -> R,
    ) -> R {
        let Some((view, first)) = view.and_then(|view| Some((view, view.parts.first()?))) else {
            return look(None);
        };
        let Self { parts, demand, knowledge, book } = view;
        let terms_of = |fleet: &Fleet| book.fleets.get(&fleet.meta.full_name());
        let (mut members, mut servers) = (Vec::new(), Vec::new());
        for (position, part) in parts.iter().enumerate() {
            let own = part.servers.iter().map(|server| &**server);
            if parts.len() == 1 {
                servers.extend(own);
                continue;
            }
            let (mut member, terms) = (Member::new(&part.fleet, part.most), terms_of(&part.fleet));
            member.diagnose(&part.diagnosis, position + 1 == parts.len());
            servers.extend(own.filter(|server| member.count(server, terms, &book.nodes)));
            members.push(member);
        }
        look(Some(Situation {
            fleet: &first.fleet,
            status: &first.fleet.count(servers.iter().copied()),
            servers: &servers,
            servers_are_guessed: false,
            terms: terms_of(&first.fleet),
            nodes: &book.nodes,
            members: &members,
            node_load,
            demand,
            knowledge,
        }))
    }
}
