//! What this replica does about the Lease's holder: lead, follow, or decide alone.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_desk::{Ending, Event};
use tokio::time::{sleep, timeout};

use super::{
    Own, Replicas, Role,
    election::{Member, Who},
    link::{End, Link},
    messages::{Message, SILENCE},
};

const REDIAL_AFTER: Duration = Duration::from_millis(100);
/// The time that the other replicas have to bring their waiting requests to a new leader.
const GATHER_FOR: Duration = Duration::from_millis(150);
/// A leader that gives way first ends its writes, for at most this long.
const DRAIN_FOR: Duration = Duration::from_millis(400);

impl Replicas {
    pub(super) async fn follow_holder(self: Arc<Self>, own: Arc<Own>) {
        let mut holders = self.holder.subscribe();
        loop {
            let who = holders.borrow_and_update().who.clone();
            let changed = async { drop(holders.wait_for(|holder| holder.who != who).await) };
            tokio::select! {
                () = changed => {}
                () = self.act_on(&who, &own) => {}
            }
        }
    }

    /// Never returns.
    async fn act_on(self: &Arc<Self>, who: &Who, own: &Arc<Own>) {
        match who {
            Who::NotKnownYet => {}
            Who::This => self.lead(own),
            Who::Other(leader) => self.follow(leader, own).await,
            Who::Nobody(why) => self.decide_alone(why),
        }
        pending().await
    }

    fn lead(&self, own: &Own) {
        let before = self.role.borrow().clone();
        let itself =
            self.holder.borrow().members.iter().find(|one| one.identity == own.identity).cloned();
        // The old leader may be cut off from the Lease, and would not learn of this.
        if let (Role::Following(link), Some(itself)) = (&before, itself) {
            link.tell(Message::Leader(itself));
        }
        let has_others = matches!(before, Role::Between | Role::Following(_));
        let from = Instant::now() + if has_others { GATHER_FOR } else { Duration::ZERO };
        self.engine.tell(Event::Decide { from });
        self.role.send_replace(Role::Leading);
        tracing::info!("leading");
    }

    async fn follow(self: &Arc<Self>, leader: &Member, own: &Arc<Own>) {
        if matches!(*self.role.borrow(), Role::Leading | Role::Following(_)) {
            self.pass_on(Role::Between);
        }
        self.followers.tell_all(|| Message::Leader(leader.clone()));
        loop {
            let why = match timeout(SILENCE, Link::dial(self.clone(), leader, own.clone())).await {
                Ok(Ok(link)) => {
                    tracing::info!(leader = leader.identity, "passing requests to the leader");
                    self.pass_on(Role::Following(link.clone()));
                    match link.ended().await {
                        End::Lost(why) => why,
                        End::HandingOver => {
                            self.pass_on(Role::Between);
                            sleep(DRAIN_FOR + SILENCE).await;
                            "it named no successor".into()
                        }
                    }
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it does not answer".into(),
            };
            self.decide_alone(&format!("it cannot reach the leader at {}: {why}", leader.address));
            sleep(REDIAL_AFTER).await;
        }
    }

    /// The role changes first, so that whoever the desk sends away finds where to go.
    fn pass_on(&self, role: Role) {
        self.role.send_replace(role);
        self.engine.tell(Event::PassOn);
    }

    fn decide_alone(&self, why: &str) {
        if !matches!(*self.role.borrow(), Role::Alone) {
            self.engine.tell(Event::Decide { from: Instant::now() });
            self.role.send_replace(Role::Alone);
            self.followers.tell_all(|| Message::HandingOver);
            self.read_lease.notify_one();
            tracing::warn!(why, "this replica decides alone");
        }
    }

    /// Does nothing unless this replica leads, and another can.
    pub(super) async fn hand_over(&self) {
        let successor = || {
            let members = self.holder.borrow().members.clone();
            // In a rollout the newest stays longest.
            members.into_iter().rfind(|member| self.followers.may_lead(&member.key))
        };
        let Some(chosen) = successor().filter(|_| self.is_leading()) else { return };
        self.followers.tell_all(|| Message::HandingOver);
        self.pass_on(Role::Between);
        let drained = async {
            while self.engine.peek(|desk| desk.is_writing()) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = timeout(DRAIN_FOR, drained).await;
        let chosen = successor().unwrap_or(chosen);
        tracing::info!(to = chosen.identity, "handing over");
        // The others have seen each match end for themselves, but not the waits that were ended here.
        for endings in Message::endings(&self.engine, Ending::is_of_a_wait) {
            self.followers.tell_all(|| Message::Endings(endings.clone()));
        }
        self.followers.tell_all(|| Message::Leader(chosen.clone()));
        self.note_leader(chosen);
    }
}
