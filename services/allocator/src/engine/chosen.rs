//! Says why a server that a request names was not granted.

use muster_fleet::Playability;
use muster_model::{Cause, Name, Server, State, Text};
use muster_selection::{Request, Selector, misfit};

use super::Engine;
use crate::clients::Scope;

impl Engine {
    /// Of the first server that the request names. One that the caller may not use is gone, as far as it knows.
    pub(super) fn why_not_chosen(
        &self,
        request: &Request,
        scope: Option<&Scope>,
    ) -> Option<(Cause, String)> {
        let name = request.selectors.iter().flat_map(Selector::names).next()?;
        let (full_name, book) = (Name::new(request.namespace.clone(), name.clone()), self.book());
        let server = self.peek(|desk| desk.index().named(&full_name).cloned());
        let server =
            server.filter(|server| scope.is_none_or(|scope| scope.has_server(server, &book)));
        let playability =
            server.as_ref().map(|one| Playability::of(one, book.terms_for(one), &book.nodes));
        why_not(request, name, server.as_deref().zip(playability))
    }
}

/// `None` if it fits, and a rule holds it back.
fn why_not(
    request: &Request,
    name: &Text,
    server: Option<(&Server, Playability)>,
) -> Option<(Cause, String)> {
    let Some((server, playability)) = server.filter(|(server, _)| server.is_live()) else {
        return Some((
            Cause::ServerGone,
            format!("{name} is gone: its match has ended, or there never was such a server"),
        ));
    };
    let (state, node) = (server.status.state, &server.status.node_name);
    let unable = match playability {
        _ if !server.is_allocatable() => Some(format!("it is {state}")),
        Playability::Dead => Some(format!("its node {node} is dead")),
        Playability::Silent => Some("its game has stopped acknowledging".into()),
        _ => None,
    };
    if let Some(why) = unable {
        return Some((Cause::ServerUnable, format!("{name} is unable to play: {why}")));
    }
    let mut naming = request.selectors.iter().filter(|one| one.names().any(|other| other == name));
    let Some(selector) = naming.find(|one| State::from(one.state) == state) else {
        return Some((
            Cause::NoFit,
            format!("{name} is {state}: give its selector gameServerState: {state}"),
        ));
    };
    let why = misfit(request, selector, vec![server])?;
    let counters = selector
        .counters
        .iter()
        .map(|(key, term)| (server.status.counters.get(key).copied(), term.available));
    let lists = selector
        .lists
        .iter()
        .map(|(key, term)| (server.status.lists.get(key).map(|l| l.counter()), term.available));
    let is_short = counters
        .chain(lists)
        .any(|(tally, free)| tally.is_some_and(|tally| tally.available() < free.min));
    let has_keys =
        request.binding_counters().all(|(key, _)| server.status.counters.contains_key(key))
            && request.binding_lists().all(|(key, _)| server.status.lists.contains_key(key));
    Some(match is_short || (has_keys && !request.fits(server)) {
        true => (Cause::ServerFull, format!("{name} is full: {why}")),
        false => (Cause::NoFit, format!("{name} does not fit: {why}")),
    })
}
