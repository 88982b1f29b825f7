//! One key is told of one server, whichever cluster has it.
//!
//! A record in Redis says where a key went. The lack of one says nothing, so every cluster is then
//! asked for the key before any is asked for a server.
//!
//! Two attempts can both find nothing. Each grant replaces the record that its attempt read before it
//! asked, so only one is told. If Redis is out of reach or has lost that record, the other clusters are
//! asked once more after the grant, and at least one of the two attempts sees the other.

use std::time::Duration;

use super::{Phase, Trip};
use crate::{Effect, KeyThere, Record, Said, StopId, Stranding, Takes, Verdict};

const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Knowledge {
    /// As it was last read.
    record: Option<Record>,
    /// The cluster that the key is known to have been told of.
    told_of: Option<StopId>,
    /// The cluster that may have the key's request or grant, and so is asked before any other.
    pub first: Option<StopId>,
    /// Whether the other clusters have shown no grant since this trip got its own.
    is_verified: bool,
}

impl Trip {
    pub(super) fn on_record(&mut self, record: Option<Record>) {
        let before = std::mem::replace(&mut self.key.record, record);
        let Phase::Recording(stop) = self.phase else { return self.look_for_key() };
        match &self.key.record {
            Some(Record::ServedBy(name)) if self.plan.stops[stop].cluster.is_named(name) => {
                let is_new_grant = self.visits[stop].found != Some(KeyThere::Allocated);
                match is_new_grant && before == self.key.record && !self.key.is_verified {
                    true => self.verify(stop),
                    false => self.end(Verdict::Granted(stop)),
                }
            }
            Some(Record::ServedBy(_)) if before != self.key.record => self.end(Verdict::Raced),
            None if self.key.is_verified => self.end(Verdict::Granted(stop)),
            _ => self.verify(stop),
        }
    }

    fn look_for_key(&mut self) {
        let name = match &self.key.record {
            Some(Record::ServedBy(name)) => Some(name),
            _ => self.plan.remembered.as_ref(),
        };
        self.key.told_of = name
            .and_then(|name| self.plan.stops.iter().position(|stop| stop.cluster.is_named(name)));
        // A lone cluster that is asked for a server finds the key by itself.
        let is_alone = matches!(&self.plan.stops[..], [only] if only.takes == Takes::Matches);
        match self.key.told_of {
            Some(stop) => self.find_at([stop], Phase::Finding, true),
            None if is_alone => self.phase = Phase::Choosing,
            None => self.find_at(self.ids(), Phase::Finding, false),
        }
    }

    pub(super) fn find_at(
        &mut self,
        stops: impl IntoIterator<Item = StopId>,
        phase: Phase,
        is_expected: bool,
    ) {
        self.phase = phase;
        self.visits.iter_mut().for_each(|visit| visit.found = None);
        for stop in stops {
            self.visits[stop].is_finding = true;
            self.effects.push(Effect::Find { stop, is_expected });
        }
    }

    pub(super) fn found(&mut self, stop: StopId, found: KeyThere) {
        (self.visits[stop].found, self.visits[stop].is_finding) = (Some(found), false);
        if self.visits.iter().any(|visit| visit.is_finding) {
            return;
        }
        match (self.phase, found) {
            (Phase::Finding, _) => self.all_found(),
            (Phase::Verifying(own), _) => match self.with(KeyThere::Allocated).next() {
                Some(other) => {
                    self.note_stranding(other, Stranding::Possible);
                    self.end(Verdict::Disputed(own, other));
                }
                None => self.verified(own),
            },
            (Phase::Leaving(_), KeyThere::Allocated) => self.granted(stop),
            (Phase::Leaving(_), KeyThere::Released) => self.end(Verdict::Released),
            (Phase::Leaving(_), KeyThere::Waiting) if self.may_wait() => {
                self.pause_until = Some(self.now + LOOK_AGAIN)
            }
            (Phase::Leaving(_), KeyThere::Waiting | KeyThere::Unreached | KeyThere::Invalid) => {
                self.note_stranding(stop, Stranding::Possible);
                (self.visits[stop].said, self.phase) = (Some(Said::InDoubt), Phase::Choosing);
            }
            (Phase::Leaving(_), _) => self.phase = Phase::Choosing,
            _ => {}
        }
    }

    fn with(&self, found: KeyThere) -> impl Iterator<Item = StopId> + use<> {
        Vec::from_iter(self.ids().filter(|stop| self.visits[*stop].found == Some(found)))
            .into_iter()
    }

    fn all_found(&mut self) {
        let unreached = self.with(KeyThere::Unreached).next();
        let has_asked_all = self.visits.iter().all(|visit| visit.found.is_some());
        // A record whose name no policy has any more may be of any cluster. While one is out of
        // reach, a grant in another may be the leftover of an attempt that lost.
        let may_have_it = match self.key.told_of {
            Some(stop) => self.visits[stop].found == Some(KeyThere::Unreached),
            None => matches!(self.key.record, Some(Record::ServedBy(_))) || self.visits.len() == 1,
        };
        if let Some(stop) = unreached.filter(|_| may_have_it) {
            return self.end(Verdict::Failed(stop));
        }
        match Vec::from_iter(self.with(KeyThere::Allocated))[..] {
            [one, other, ..] => return self.end(Verdict::Disputed(one, other)),
            [holder] => return self.granted(holder),
            // That match has ended, and the record may be older than the key's next.
            [] if !has_asked_all && self.with(KeyThere::Nothing).next().is_some() => {
                return self.find_at(self.ids(), Phase::Finding, false);
            }
            [] => {}
        }
        if let Some(stop) = self.with(KeyThere::Invalid).next() {
            return self.end(Verdict::Failed(stop));
        } else if unreached.is_none() && self.with(KeyThere::Released).next().is_some() {
            return self.end(Verdict::Released);
        }
        let told_of =
            self.key.told_of.filter(|stop| self.plan.stops[*stop].takes == Takes::Matches);
        self.key.first = self.with(KeyThere::Waiting).next().or(told_of);
        self.phase = Phase::Choosing;
    }

    /// Whether a failure there must end the trip, since to go on could take a second server.
    pub(super) fn may_hold_key(&self, stop: StopId) -> bool {
        self.key.told_of == Some(stop)
            && self.visits[stop].found == Some(KeyThere::Unsupported)
            && self.visits[stop].said.is_none()
    }

    pub(super) fn granted(&mut self, stop: StopId) {
        if !self.plan.has_key {
            return self.end(Verdict::Granted(stop));
        }
        self.note_stranding(stop, Stranding::Possible);
        self.phase = Phase::Recording(stop);
        self.key.is_verified =
            self.key.told_of == Some(stop) && self.visits[stop].found == Some(KeyThere::Allocated);
        self.effects.push(match self.key.record.clone() {
            Some(replacing @ Record::Begun(_)) => Effect::Record { stop, replacing },
            _ => Effect::Recall,
        });
    }

    fn verify(&mut self, own: StopId) {
        if self.visits.len() == 1 {
            return self.verified(own);
        }
        self.find_at(self.ids().filter(|other| *other != own), Phase::Verifying(own), false);
    }

    fn verified(&mut self, stop: StopId) {
        (self.key.is_verified, self.phase) = (true, Phase::Recording(stop));
        match self.key.record.clone() {
            Some(replacing) => self.effects.push(Effect::Record { stop, replacing }),
            None => self.end(Verdict::Granted(stop)),
        }
    }
}
