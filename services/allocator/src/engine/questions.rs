//! Questions that take no server.

use std::sync::Arc;

use muster_desk::{Answer, Event, Grant, KeyStatus, Order, Refusal};
use muster_model::{EndReason, State, Text};
use muster_selection::{Handling, Request};

use super::Engine;
use crate::{call::Call, outcome::Failure};

impl Engine {
    /// For a dry run: the server that Agones' handling would grant, if it cannot take the actions.
    pub async fn lenient_server(&self, request: &Request) -> Option<Text> {
        let _admitted = self.admit().ok().filter(|_| request.needs_room())?;
        let lenient = Arc::new(Request { handling: Handling::Lenient, ..request.clone() });
        let lenient = lenient.with_stand_ins(&self.book());
        let order = Order { request: lenient, is_dry_run: true, ..Order::default() };
        let Grant { server, .. } = self.driver.order(order).await.ok()?;
        let fits = self.peek(|desk| desk.index().get(&server.meta.uid).map(|s| request.fits(s)))?;
        (!fits).then(|| server.meta.name.clone())
    }

    /// Waits for a server that fits, and says how many Ready ones its Fleet has.
    pub async fn room(&self, call: &Call) -> Result<u32, Failure> {
        self.check_listed()?;
        let _admitted = self.admit()?;
        let question = self.question(call);
        let (request, wait_until) = (question.order.request.clone(), call.wait_until);
        match self
            .driver
            .order(Order { request, wait_until, is_dry_run: true, ..Order::default() })
            .await
        {
            Ok(Grant { server, fleet, .. }) => Ok(self.peek(|desk| {
                let census = desk.index().census(&server.meta.namespace, fleet.as_ref());
                census.map_or(0, |census| census.count(State::Ready))
            })),
            Err(Refusal::NoServer) => Err(self.miss(&question)),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Only the byte budget bounds lookups, so that no number of them turns a grant away.
    pub async fn look_up(&self, order: Order) -> Result<KeyStatus, Failure> {
        self.check_listed()?;
        let Answer::LookedUp(status) = self.driver.submit(|id| Event::Lookup(id, order)).await?
        else {
            return Err(Failure::Unavailable("the lookup's answer was lost".into()));
        };
        let is_final = matches!(status, KeyStatus::Ended { reason: EndReason::Released, .. });
        if let Some(why) = self.watch.check().err().filter(|_| !is_final) {
            return Err(Failure::Unavailable(format!("cannot tell where the key stands: {why}")));
        }
        Ok(status)
    }
}
