//! One request's way to the replica that decides, through hand-overs and failures.

use std::{sync::Arc, time::Duration};

use muster_desk::{KeyStatus, Release};
use muster_model::KeyReceipt;
use tokio::time::timeout;

use super::{
    Replicas, Role,
    messages::{Errand, Told},
};
use crate::{
    call::{Call, Granted, LookedUp, Question},
    outcome::Failure,
};

/// An answer above this size shares what it can with the cache.
const LARGE: usize = 8 << 10;
/// A request that was sent away asks again when the role changes, or after this long.
const ASK_AGAIN: Duration = Duration::from_millis(20);

/// The key of a request that has none and waits at another replica. With it, the wait can go on
/// elsewhere if that replica is lost. No caller knows it, so a grant that is not told is released.
struct StandIn<'a> {
    replicas: &'a Arc<Replicas>,
    to_release: Option<Question>,
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        if let Some(question) = self.to_release.take() {
            let replicas = self.replicas.clone();
            self.replicas
                .errands
                .spawn(async move { replicas.pass(Errand::Release, &question).await });
        }
    }
}

fn mismatch() -> Failure {
    Failure::InDoubt("the leader answered another question".into())
}

impl Replicas {
    pub async fn allocate(self: &Arc<Self>, call: &Call) -> Result<Granted, Failure> {
        let mut question = self.engine.question(call);
        let mut told = self.pass(Errand::Allocate, &question).await?;
        if let Told::NeedsKey = told {
            question.order.key =
                Some(KeyReceipt { hash: fastrand::u128(..) >> 32, fingerprint: 0 });
            let mut stand_in = StandIn { replicas: self, to_release: Some(question.clone()) };
            let answer = Box::pin(self.pass(Errand::Allocate, &question)).await;
            stand_in.to_release.take_if(|_| !matches!(answer, Err(Failure::InDoubt(_))));
            told = answer?;
        }
        let Told::Granted(granted) = told else { return Err(mismatch()) };
        Ok(Granted { is_replay: granted.is_replay && call.key.is_some(), ..granted })
    }

    pub async fn release(&self, call: &Call) -> Result<Release, Failure> {
        match self.pass(Errand::Release, &call.question()).await? {
            Told::Released(release) => Ok(release),
            _ => Err(mismatch()),
        }
    }

    pub async fn look_up(&self, call: &Call) -> Result<LookedUp, Failure> {
        match self.pass(Errand::LookUp, &call.question()).await? {
            Told::LookedUp(status) => {
                let is_dead =
                    |node| self.engine.rules.book().is_some_and(|book| book.nodes.is_dead(node));
                let is_unreachable = matches!(&status, KeyStatus::Allocated(server) if is_dead(&server.status.node_name));
                Ok(LookedUp { status, is_unreachable, source: None, cluster: None })
            }
            _ => Err(mismatch()),
        }
    }

    pub(super) async fn decide(
        &self,
        errand: Errand,
        question: &Question,
    ) -> Result<Told, Failure> {
        let order = || question.order.clone();
        match errand {
            Errand::Allocate => self.engine.allocate(question).await.map(Told::Granted),
            Errand::Release => self.engine.release(order()).await.map(Told::Released),
            Errand::LookUp => self.engine.look_up(order()).await.map(Told::LookedUp),
        }
    }

    async fn pass(&self, errand: Errand, question: &Question) -> Result<Told, Failure> {
        let mut was_lost = false;
        loop {
            let role = self.role.borrow().clone();
            let answer = match &role {
                _ if question.order.is_dry_run => return self.decide(errand, question).await,
                Role::Leading | Role::Alone => Some(self.decide(errand, question).await),
                Role::Following(link) => Box::pin(self.ask_leader(link, errand, question)).await,
                Role::Starting | Role::Between => {
                    Some(self.engine.check_listed().and(Err(Failure::Elsewhere)))
                }
            };
            // When this replica is closing, only another can answer, and no wait may begin.
            let may_go_on = matches!(role, Role::Between | Role::Following(_))
                && question.order.wait_until.is_none();
            match answer {
                None if question.order.key.is_none() => {
                    return Err(Failure::InDoubt(
                        "the replica that was deciding it was lost".into(),
                    ));
                }
                None => was_lost = true,
                Some(Err(Failure::Elsewhere)) if self.closed.is_cancelled() && !may_go_on => {
                    return Err(Failure::Elsewhere);
                }
                Some(Err(Failure::Elsewhere)) => {}
                Some(Ok(Told::Granted(granted))) => {
                    return Ok(Told::Granted(Granted {
                        is_replay: granted.is_replay && !was_lost,
                        ..granted
                    }));
                }
                // Its write may still be on its way.
                Some(Err(Failure::Unavailable(why))) if was_lost && errand == Errand::Allocate => {
                    return Err(Failure::InDoubt(why));
                }
                Some(answer) => return answer,
            }
            let mut roles = self.role.subscribe();
            let _ = timeout(ASK_AGAIN, roles.wait_for(|now| !now.is(&role))).await;
        }
    }

    /// A wait ends when this replica closes. To ask once more says whether it was served meanwhile.
    async fn ask_leader(
        &self,
        link: &super::Link,
        errand: Errand,
        question: &Question,
    ) -> Option<Result<Told, Failure>> {
        let asked = link.ask(errand, question.clone());
        if question.order.wait_until.is_none() || question.order.key.is_none() {
            return asked.await;
        } else if let Some(answer) = self.closed.run_until_cancelled(asked).await {
            return answer;
        } else if errand == Errand::LookUp {
            return Some(Err(Failure::Elsewhere));
        }
        let mut once = Question { counts_miss: false, ..question.clone() };
        once.order.wait_until = None;
        let ended =
            |failure| if let Failure::NoServer(_) = failure { Failure::Elsewhere } else { failure };
        Some(link.ask(errand, once).await?.map_err(ended))
    }

    /// Many replies of one server would each hold a copy of its annotations, until their callers read them.
    pub(super) fn share_with_cache(&self, told: &mut Told, size: usize) {
        let (Told::Granted(Granted { server, .. }) | Told::LookedUp(KeyStatus::Allocated(server))) =
            told
        else {
            return;
        };
        let cached = (size > LARGE)
            .then(|| self.engine.peek(|desk| desk.index().get(&server.meta.uid).cloned()));
        let Some(cached) = cached.flatten() else { return };
        for (name, value) in Arc::make_mut(server).meta.annotations.iter_mut() {
            if let Some(same) = cached.meta.annotations.get(name).filter(|same| *same == value) {
                value.clone_from(same);
            }
        }
    }
}

impl Role {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Following(one), Self::Following(other)) => Arc::ptr_eq(one, other),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}
