//! One size for several Fleets: each takes what it can hold, in their order.

use muster_fleet::{Diagnosis, Playability};
use muster_model::{Cause, Fleet, Nodes, Server, State, rule::FleetTerms};

/// One of a scaler's Fleets, with its servers counted.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub fleet: &'a Fleet,
    /// `None` for the first, whose maximum is the policy's.
    pub most: Option<i32>,
    pub in_use: i32,
    pub ready: i32,
    /// Those that are not Ready yet, less those for which there is no node.
    pub starting: i32,
    /// Ready servers that are no buffer.
    pub dead: i32,
    pub draining: i32,
    pub lacks_nodes: bool,
    /// Whether its build crashes, or its image cannot be pulled. Another Fleet would be no better.
    pub is_failing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub size: i32,
    pub why: Why,
}

/// Why a Fleet's share is no larger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    Enough,
    NotNeeded,
    WokenEarly,
    AtMaximum,
    NoNode,
    Draining,
    BehindAFailure,
}

impl Why {
    pub fn words(self) -> &'static str {
        match self {
            Self::Enough => "holds all that is left",
            Self::NotNeeded => "is not needed",
            Self::WokenEarly => "is woken early, for its node",
            Self::AtMaximum => "is at its maximum",
            Self::NoNode => "has no node for more",
            Self::Draining => "is draining",
            Self::BehindAFailure => "does not grow while an earlier Fleet's servers fail",
        }
    }

    pub fn is_full(self) -> bool {
        matches!(self, Self::AtMaximum | Self::NoNode | Self::Draining)
    }
}

impl<'a> Member<'a> {
    /// An empty one. The last Fleet never `lacks_nodes`, since none could take its servers.
    pub fn new(fleet: &'a Fleet, most: Option<i32>) -> Self {
        let (lacks_nodes, is_failing) = (false, false);
        Self {
            fleet,
            most,
            in_use: 0,
            ready: 0,
            starting: 0,
            dead: 0,
            draining: 0,
            lacks_nodes,
            is_failing,
        }
    }

    pub fn diagnose(&mut self, diagnosis: &Diagnosis, is_last: bool) {
        self.lacks_nodes = diagnosis.no_node_for.is_some() && !is_last;
        let cause = diagnosis.trouble().map(|trouble| trouble.cause);
        self.is_failing = matches!(cause, Some(Cause::Crashing | Cause::ImagePull));
    }

    /// Returns whether the server counts, which it does not if the next Fleet is to take its place.
    pub fn count(&mut self, server: &Server, terms: Option<&FleetTerms>, nodes: &Nodes) -> bool {
        let count = match Playability::of(server, terms, nodes) {
            _ if self.lacks_nodes && server.status.state < State::Scheduled => return false,
            _ if !server.is_live() => return true,
            _ if server.is_protected() => &mut self.in_use,
            _ if !server.is(State::Ready) => &mut self.starting,
            Playability::Draining => &mut self.draining,
            Playability::Dead => &mut self.dead,
            _ => &mut self.ready,
        };
        *count += 1;
        true
    }

    /// The servers that have a node, or are about to.
    pub(crate) fn placed(&self) -> i32 {
        self.in_use + self.ready + self.starting + self.dead + self.draining
    }
}

/// What is remembered of a Fleet beside its counts.
#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub size: i32,
    /// The most servers that its nodes have held, once they have run out.
    pub holds: Option<i32>,
}

/// Shares out `total`, of which the first Fleet may have `first_most`. `soon` more may be needed by the time
/// that a node can come. Also returns whether some are left over.
pub(crate) fn split(
    total: i32,
    mut soon: i64,
    first_most: i32,
    members: &[Member],
    known: &[Known],
) -> (Vec<Share>, bool) {
    let sum = |of: fn(&Member) -> i32| members.iter().map(|one| i64::from(of(one))).sum::<i64>();
    // The total replaces at most one buffer's worth of servers on draining nodes.
    let rest = (i64::from(total) - sum(|one| one.in_use + one.dead)).max(0);
    let buffer = (rest - sum(|one| one.draining)).max((rest + 1) / 2);
    let (mut left, mut is_behind_a_failure) = (buffer, false);
    let mut shares = Vec::new();
    for (position, (member, known)) in members.iter().zip(known).enumerate() {
        let most = i64::from(member.most.unwrap_or(first_most));
        let (draining, usable) =
            (i64::from(member.draining), i64::from(member.ready + member.starting));
        let kept = i64::from(member.in_use + member.dead) + draining.min(2 * buffer);
        let is_woken = position > 0 && left == 0 && soon > 0;
        let wanted = left.max(is_woken.into());
        let limits = [
            (most - kept, Why::AtMaximum, true),
            // Its new servers land on draining nodes too.
            (usable, Why::Draining, draining > buffer),
            (i64::from(known.size) - kept, Why::BehindAFailure, is_behind_a_failure),
        ];
        let limits = limits.into_iter().filter(|(room, _, applies)| *applies && *room < wanted);
        let (asked, mut why) = match limits.min_by_key(|(room, ..)| *room) {
            Some((room, why, _)) if wanted > 0 => (room.max(0), why),
            _ if is_woken => (wanted, Why::WokenEarly),
            _ if position > 0 && wanted == 0 => (0, Why::NotNeeded),
            _ => (wanted, Why::Enough),
        };
        // Servers with no node stay, to take any room that comes.
        let held = if member.lacks_nodes { asked.min(usable) } else { asked };
        if held < asked {
            why = Why::NoNode;
        }
        left = (left - held).max(0);
        soon -= (known.holds.map_or(most, |holds| most.min(holds.into())) - kept - asked).max(0);
        is_behind_a_failure |= member.is_failing;
        shares.push(Share { size: (kept + asked).min(most) as i32, why });
    }
    (shares, left > 0 && !is_behind_a_failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_share_is_above_its_maximum_or_below_its_matches_and_a_costly_fleet_gets_only_what_is_left()
     {
        let (fleet, mut rng) = (Fleet::default(), fastrand::Rng::with_seed(1));
        for _ in 0..20_000 {
            let members = Vec::from_iter((0..3).map(|position| {
                let (in_use, ready, starting) = (rng.i32(0..8), rng.i32(0..4), rng.i32(0..3));
                let lacks_nodes = position < 2 && rng.u8(..4) == 0;
                Member {
                    in_use,
                    ready,
                    starting,
                    lacks_nodes,
                    ..Member::new(&fleet, (position > 0).then_some(12))
                }
            }));
            let known =
                Vec::from_iter(members.iter().map(|one| Known { size: one.placed(), holds: None }));
            let buffer = rng.i32(0..20);
            let total = buffer + members.iter().map(|one| one.in_use).sum::<i32>();
            let (shares, is_short) = split(total, 0, 10, &members, &known);
            let mut held = 0;
            for ((share, member), most) in shares.iter().zip(&members).zip([10, 12, 12]) {
                assert!((member.in_use..=most).contains(&share.size), "{shares:?}");
                let spare = share.size - member.in_use;
                assert!(spare == 0 || held < buffer, "{shares:?}");
                held += if member.lacks_nodes {
                    spare.min(member.ready + member.starting)
                } else {
                    spare
                };
            }
            assert_eq!((held < buffer, held > buffer), (is_short, false), "{shares:?}");
        }
    }
}
