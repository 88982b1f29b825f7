//! How each key's match ended, and where a key stands for one who only asks.

use std::time::Instant;

use muster_model::{EndReason, KeyReceipt, KeyedGrant, Now, Server, State, Text};

use super::{
    KeyState, Keys,
    entry::{Ended, Released},
};
use crate::{Ending, KeyStatus, Refusal, acknowledged, lanes::Lanes, limits::RELEASE_LIFE};

/// Past this many, the oldest are forgotten early.
const MOST: usize = 250_000;
/// Each new ending makes this many old ones be looked at, so that forgetting keeps up.
const SWEPT_PER_KEY: usize = 2;

impl Keys {
    /// `None` while the watch has yet to show something that bears on it.
    pub fn status(
        &self,
        namespace: &Text,
        key: KeyReceipt,
        lanes: &Lanes,
        now: Now,
    ) -> Option<Result<KeyStatus, Refusal>> {
        let if_same = |fingerprint, status| {
            Some((fingerprint == key.fingerprint).then_some(status).ok_or_else(Refusal::key_reused))
        };
        if let Some(released) = self.released(key.hash) {
            let server = released.server.map(|(name, _)| name).unwrap_or_default();
            return if_same(
                released.receipt.fingerprint,
                KeyStatus::Ended { reason: EndReason::Released, server },
            );
        }
        match self.state(namespace, key.hash, now.instant) {
            KeyState::Held(id) => {
                let server = lanes.confirmed(&id.server).filter(|server| id.is_on(server));
                let Some((server, grant)) = server.and_then(|s| Some((s, s.grant_of(key.hash)?)))
                else {
                    return self.asking(key.hash).map(|_| Ok(KeyStatus::Waiting));
                };
                let is_told =
                    !acknowledged::is_awaited(lanes.acknowledge_for(server), server, grant, now);
                let status =
                    if is_told { KeyStatus::Allocated(server.clone()) } else { KeyStatus::Waiting };
                if_same(grant.key.fingerprint, status)
            }
            _ if self.asking(key.hash).is_some() => Some(Ok(KeyStatus::Waiting)),
            KeyState::Unsettled | KeyState::Unconfirmable | KeyState::Disputed => None,
            KeyState::Free => {
                let ended =
                    self.entries.get(&{ key.hash }).and_then(|entry| entry.ended.as_deref());
                match ended.filter(|ended| now.instant - ended.at <= RELEASE_LIFE) {
                    Some(Ended { fingerprint, reason, server, .. }) => if_same(
                        *fingerprint,
                        KeyStatus::Ended { reason: *reason, server: server.clone() },
                    ),
                    None => Some(Ok(KeyStatus::Unknown)),
                }
            }
        }
    }

    /// The game may have acknowledged some of them.
    pub(super) fn touch_awaited(&mut self, server: &Server) {
        let awaited = server.keyed_grants().iter().filter(|grant| grant.needs_acknowledgement);
        self.changed.extend(awaited.map(|grant| grant.key.hash));
    }

    pub fn endings(&self, now: Instant) -> impl Iterator<Item = Ending> {
        let ended = self.endings.iter().filter_map(move |(noted, hash)| {
            let Ended { fingerprint, reason, server, at } =
                self.entries.get(hash)?.ended.as_deref()?;
            let key = KeyReceipt { hash: *hash, fingerprint: *fingerprint };
            let server = Some((server.clone(), State::Shutdown));
            (at == noted).then_some(Ending { key, reason: *reason, server, age: now - *at })
        });
        let released = self.releases.iter().filter_map(move |(noted, hash)| {
            let Released { receipt: key, server, at } =
                self.entries.get(hash)?.released.as_deref()?.clone();
            (at == Some(*noted)).then_some(Ending {
                key,
                reason: EndReason::Released,
                server,
                age: now - *noted,
            })
        });
        ended.chain(released).filter(|ending| ending.age <= RELEASE_LIFE)
    }

    /// What is known here already counts for more.
    pub fn hear_of(&mut self, Ending { key, reason, server, age }: Ending, now: Instant) {
        let (at, entry) = (now.checked_sub(age).unwrap_or(now), self.entries.get(&{ key.hash }));
        if reason == EndReason::Released && self.released(key.hash).is_none() {
            self.note_release(Released { receipt: key, server, at: Some(at) }, now);
        } else if reason != EndReason::Released && entry.is_none_or(|entry| entry.ended.is_none()) {
            self.note_end(key, reason, server.map(|(name, _)| name).unwrap_or_default(), at, now);
            self.touch(key.hash);
        }
    }

    pub(super) fn note_end(
        &mut self,
        key: KeyReceipt,
        reason: EndReason,
        server: Text,
        at: Instant,
        now: Instant,
    ) {
        for _ in 0..SWEPT_PER_KEY {
            let is_full = self.endings.len() >= MOST;
            let is_due = |(at, _): &mut (Instant, _)| is_full || now - *at > RELEASE_LIFE;
            let Some((at, key)) = self.endings.pop_front_if(is_due) else { break };
            self.entries.entry(key).and_modify(|entry| _ = entry.ended.take_if(|end| end.at == at));
            self.touch(key);
        }
        let ended = Ended { fingerprint: key.fingerprint, reason, server, at };
        self.entries.entry(key.hash).or_default().ended = Some(Box::new(ended));
        self.endings.push_back((at, key.hash));
    }
}

/// Says why a grant is no longer on a server: `None` if it only made way for others.
pub(super) fn why_ended(server: &Server) -> impl Fn(&KeyedGrant) -> Option<EndReason> {
    let has_left = std::cell::LazyCell::new(|| server.has_left());
    move |grant| {
        let has_next_match = !grant.may_have_ended && server.match_began() > Some(grant.time);
        let reason = server.end_reason().or(has_next_match.then_some(EndReason::Ready));
        reason.or_else(|| has_left(grant).then_some(EndReason::Left))
    }
}
