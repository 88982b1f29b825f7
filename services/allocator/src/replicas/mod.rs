//! One replica decides, and the others pass their requests on to it.
//!
//! `election` says who that is, and `role` follows it over a `link`. The leader answers in `serving`.
//! A replica that cannot reach the leader decides alone, which the conditional write keeps safe.

mod candidacy;
mod election;
mod link;
mod messages;
mod passing;
mod role;
mod serving;

use std::{net::SocketAddr, sync::Arc};

use election::Holder;
use futures_util::{FutureExt, future::BoxFuture};
use link::Link;
use muster_cluster::{Fitness, Lease};
use muster_serve::{
    metrics::{gauge, on_scrape},
    tls::OwnKey,
};
use serving::Followers;
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::engine::Engine;

pub(crate) struct Replicas {
    pub engine: Arc<Engine>,
    role: watch::Sender<Role>,
    holder: watch::Sender<Holder>,
    followers: Followers,
    /// Rung to have the Lease read now.
    read_lease: Notify,
    stopping: CancellationToken,
    closed: CancellationToken,
    /// What must end before the process does: answers to followers, and releases.
    errands: TaskTracker,
}

#[derive(Clone)]
enum Role {
    /// Requests are held until it is known who decides.
    Starting,
    /// The same, during a hand-over.
    Between,
    Leading,
    Following(Arc<Link>),
    Alone,
}

/// What a replica needs to meet the others.
pub struct Meeting {
    pub lease: Lease,
    pub listener: TcpListener,
    /// Where the others reach `listener`.
    pub address: BoxFuture<'static, SocketAddr>,
    pub key: OwnKey,
}

/// This replica's side of an election.
struct Own {
    identity: String,
    key: OwnKey,
    fitness: Box<dyn Fn() -> Fitness + Send + Sync>,
}

impl Replicas {
    pub fn new(engine: Arc<Engine>, closed: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            role: watch::Sender::new(Role::Starting),
            holder: watch::Sender::default(),
            followers: Followers::default(),
            read_lease: Notify::new(),
            stopping: CancellationToken::new(),
            errands: TaskTracker::new(),
            closed,
            engine,
        })
    }

    /// With no `meeting` there are no others. A dry run neither leads nor passes requests on.
    pub fn start(
        self: &Arc<Self>,
        meeting: Option<Meeting>,
        fitness: impl Fn() -> Fitness + Send + Sync + 'static,
    ) {
        let is_dry_run = self.engine.settings.dry_run;
        let Some(Meeting { lease, listener, address, key }) = meeting.filter(|_| !is_dry_run)
        else {
            self.role.send_replace(if is_dry_run { Role::Alone } else { Role::Leading });
            return;
        };
        let own =
            Arc::new(Own { identity: lease.identity().into(), key, fitness: Box::new(fitness) });
        self.errands.spawn(self.clone().elect(lease, address, own.clone()));
        tokio::spawn(self.clone().follow_holder(own.clone()));
        tokio::spawn(self.clone().accept(listener, own));
        let scraped = self.clone();
        on_scrape(move || {
            let role = scraped.role.borrow().clone();
            gauge!("muster_allocator_leader").set(f64::from(matches!(role, Role::Leading)));
            gauge!("muster_allocator_alone").set(f64::from(matches!(role, Role::Alone)));
        });
    }

    pub fn ready(&self) -> Result<(), String> {
        match *self.role.borrow() {
            Role::Starting => Err("it is not known yet which replica decides".into()),
            _ => Ok(()),
        }
    }

    /// Runs `lead` during each of this replica's terms, for as long as it is polled.
    pub async fn while_leading(&self, lead: impl AsyncFn()) {
        let mut role = self.role.subscribe();
        while role.wait_for(|role| matches!(role, Role::Leading)).await.is_ok() {
            tokio::select! {
                () = lead() => {}
                () = role.wait_for(|role| !matches!(role, Role::Leading)).map(drop) => {}
            }
        }
    }

    /// Hands over, if this replica leads and another can. It goes on passing requests on.
    pub async fn step_down(&self) {
        self.stopping.cancel();
        self.hand_over().await;
    }

    /// After `closed`.
    pub async fn finish(&self) {
        self.errands.close();
        self.errands.wait().await;
    }

    fn is_leading(&self) -> bool {
        matches!(*self.role.borrow(), Role::Leading)
    }
}
