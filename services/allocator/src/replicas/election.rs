//! Who holds the Lease, and who the other replicas are.
//!
//! Each replica lists its address and its key's fingerprint in the Lease. So the right to write the
//! Lease is what admits a replica, and the Lease holds no secret.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use muster_cluster::{Error, Fitness, Held, Lease};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, sleep_until, timeout};

use super::{
    Own, Replicas, Role,
    candidacy::{Leader, RENEWALS, patience},
};

/// Its name has the version of the messages, so replicas that could not understand each other do not meet.
const ANNOTATION: &str = "muster.dev/replicas-v1";
/// The least time between two reads of the Lease, whoever asks for one.
const PACE: Duration = Duration::from_millis(50);
/// The leader strikes a replica off that has not been connected for this long.
const LISTED_FOR: Duration = Duration::from_secs(30);
/// After a hand-over, the Lease may name the old leader for this long.
const NEWS_LASTS: Duration = Duration::from_secs(3);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    pub identity: String,
    pub address: SocketAddr,
    pub key: String,
}

#[derive(Default)]
pub(super) struct Holder {
    pub who: Who,
    /// Oldest first.
    pub members: Vec<Member>,
    /// The identity of this replica.
    own: String,
    /// The leader that has handed over, and when.
    replaced: Option<(String, Instant)>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Who {
    #[default]
    NotKnownYet,
    This,
    Other(Member),
    /// With the reason why this replica decides alone.
    Nobody(String),
}

struct Election {
    lease: Lease,
    listing: Member,
    own: Arc<Own>,
    /// When each member was last connected, or first seen.
    last_heard: HashMap<String, Instant>,
}

impl Replicas {
    /// Ends when the allocator closes.
    pub(super) async fn elect(
        self: Arc<Self>,
        lease: Lease,
        address: impl Future<Output = SocketAddr>,
        own: Arc<Own>,
    ) {
        let Some(address) = self.closed.run_until_cancelled(address).await else { return };
        let listing =
            Member { identity: own.identity.clone(), address, key: own.key.fingerprint().into() };
        self.holder.send_modify(|holder| holder.own = own.identity.clone());
        let mut election = Election { lease, listing, own, last_heard: HashMap::default() };
        self.closed.run_until_cancelled(election.run(&self)).await;
        let _ = timeout(RELEASE_TIMEOUT, election.lease.release()).await;
    }

    /// The leader has given way to `new`, or `new` has taken over. The Lease may not show that yet.
    pub(super) fn note_leader(&self, new: Member) {
        self.holder.send_if_modified(|holder| {
            let old = match &holder.who {
                Who::This => holder.own.clone(),
                Who::Other(old) => old.identity.clone(),
                Who::NotKnownYet | Who::Nobody(_) => return false,
            };
            if old == new.identity {
                return false;
            }
            holder.replaced = Some((old, Instant::now()));
            holder.who = if new.identity == holder.own { Who::This } else { Who::Other(new) };
            true
        });
        self.read_lease.notify_one();
    }
}

impl Election {
    async fn run(&mut self, replicas: &Replicas) {
        while replicas.engine.check_listed().is_err() {
            sleep(PACE / 5).await;
        }
        let period = self.lease.duration() / RENEWALS;
        loop {
            let started = Instant::now();
            let outcome = self.round(replicas).await;
            if let Err(error) = &outcome {
                self.fail(replicas, error);
            }
            let is_settled = matches!(*replicas.role.borrow(), Role::Leading | Role::Following(_));
            let pause = match outcome {
                Err(Error::Conflict) => Duration::ZERO,
                Err(Error::Refused(_)) => period * 5,
                _ if is_settled => period,
                _ => period / 5,
            };
            sleep_until((started + PACE).into()).await;
            tokio::select! {
                () = sleep_until((started + pause).into()) => {}
                () = replicas.read_lease.notified() => {}
            }
        }
    }

    /// A follower goes on following, since its leader may well reach the API server.
    fn fail(&self, replicas: &Replicas, error: &Error) {
        let why = format!("it cannot use the Lease {}: {error}", self.lease.name());
        replicas.holder.send_if_modified(|holder| {
            let gives_up = match holder.who {
                Who::NotKnownYet => *error != Error::Conflict,
                Who::This => self.lease.is_lapsed() && !holder.is_fresh_news(),
                Who::Other(_) | Who::Nobody(_) => false,
            };
            if gives_up {
                holder.who = Who::Nobody(why);
            }
            gives_up
        });
    }

    async fn round(&mut self, replicas: &Replicas) -> Result<(), Error> {
        let mut held = self.lease.read().await?;
        let listed = held.annotation(ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        let mut members: Vec<Member> = listed.unwrap_or_default();
        let is_listed = members.contains(&self.listing);
        members.extend((!is_listed).then(|| self.listing.clone()));
        replicas.holder.send_if_modified(|holder| {
            std::mem::replace(&mut holder.members, members.clone()) != members
        });
        let leader = members.iter().find(|one| Some(&*one.identity) == held.holder()).cloned();
        let named = held.holder().map(str::to_owned);
        let who = if self.should_hold(&held, leader.is_some(), replicas) {
            members.retain(|member| self.is_alive(member, replicas));
            self.last_heard.retain(|key, _| members.iter().any(|member| member.key == *key));
            held.annotate(ANNOTATION, serde_json::to_string(&members).unwrap_or_default());
            self.lease.renew(held).await?;
            Who::This
        } else {
            if !is_listed {
                held.annotate(ANNOTATION, serde_json::to_string(&members).unwrap_or_default());
                self.lease.store(&held).await?;
            }
            let why = "no replica that it can pass requests to holds the Lease";
            leader
                .filter(|leader| *leader != self.listing)
                .map_or(Who::Nobody(why.into()), Who::Other)
        };
        // The round may have begun before a hand-over.
        let writer = if who == Who::This { Some(&self.listing.identity) } else { named.as_ref() };
        replicas.holder.send_if_modified(|holder| {
            !holder.has_replaced(writer.map(String::as_str))
                && std::mem::replace(&mut holder.who, who.clone()) != who
        });
        if replicas.stopping.is_cancelled() || matches!((self.own.fitness)(), Fitness::Stale { .. })
        {
            replicas.hand_over().await;
        }
        Ok(())
    }

    fn should_hold(&self, held: &Held, is_holder_listed: bool, replicas: &Replicas) -> bool {
        let holder = replicas.holder.borrow();
        if holder.has_replaced(held.holder()) {
            return holder.who == Who::This;
        } else if held.holder() == Some(&self.listing.identity) {
            return true;
        }
        let leader = match *replicas.role.borrow() {
            _ if !is_holder_listed => Leader::Unlisted,
            Role::Following(_) => Leader::Heard,
            _ => Leader::Unheard,
        };
        !replicas.stopping.is_cancelled()
            && match (self.own.fitness)() {
                Fitness::Fresh => held.unrenewed_for >= patience(held.duration(), leader),
                // If no replica can see, one must still say what is wrong.
                Fitness::Stale { is_listed, .. } => {
                    is_listed && held.unrenewed_for >= held.duration() + self.lease.duration() / 3
                }
                Fitness::Interrupted => false,
            }
    }

    fn is_alive(&mut self, member: &Member, replicas: &Replicas) -> bool {
        let heard = self.last_heard.entry(member.key.clone()).or_insert_with(Instant::now);
        if *member == self.listing || replicas.followers.has(&member.key) {
            *heard = Instant::now();
        }
        heard.elapsed() < LISTED_FOR
    }
}

impl Holder {
    fn is_fresh_news(&self) -> bool {
        self.replaced.as_ref().is_some_and(|(_, at)| at.elapsed() < NEWS_LASTS)
    }

    fn has_replaced(&self, leader: Option<&str>) -> bool {
        self.is_fresh_news() && self.replaced.as_ref().map(|(old, _)| &**old) == leader
    }
}
