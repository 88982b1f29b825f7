//! What a server shows of its game's acknowledgements, by its Fleet's rule if that asks for any.

use muster_model::{KeyedGrant, Now, Server, rule::Acknowledge};

use crate::{limits::SILENCE_LIMIT, ticket::GrantId};

/// The grants up to this time need no more waiting.
pub(crate) fn until(rule: Option<&Acknowledge>, server: &Server) -> i64 {
    rule.map_or(i64::MAX, |rule| rule.latest_on(server).unwrap_or(i64::MIN))
}

/// Whether nobody can have been told of the grant yet.
pub(crate) fn is_awaited(
    rule: Option<&Acknowledge>,
    server: &Server,
    grant: &KeyedGrant,
    now: Now,
) -> bool {
    grant.needs_acknowledgement
        && until(rule, server) < grant.time
        && rule.is_some_and(|rule| grant.age(now.time) < rule.patience() + 2 * SILENCE_LIMIT)
}

/// Whether a grant that was found silent may still be taken back.
pub(crate) fn is_still_silent(
    rule: Option<&Acknowledge>,
    server: &Server,
    id: &GrantId,
    now: Now,
) -> bool {
    let both = rule.zip(server.grant_of(id.key));
    both.is_some_and(|(rule, grant)| grant.age(now.time) < rule.patience() + SILENCE_LIMIT)
        && until(rule, server) < id.time
}
