//! One cluster, whether it is this one or another. A call's namespace becomes that of its policy.

use std::sync::Arc;

use muster_desk::Release;
use muster_model::ClusterPolicy;
use muster_selection::Request;
use muster_wire::muster::v1::SearchResponse;

use super::remote::Remote;
use crate::{
    call::{Call, Granted, LookedUp},
    outcome::Failure,
    replicas::Replicas,
    search::Paging,
};

#[derive(Clone)]
pub(super) struct Destination {
    pub policy: Arc<ClusterPolicy>,
    pub replicas: Arc<Replicas>,
    pub remote: Option<Arc<Remote>>,
}

impl Destination {
    /// `is_unsure` is set while some call has had no answer.
    pub async fn allocate(
        &self,
        call: Call,
        is_rejoin_only: bool,
        is_unsure: &mut bool,
    ) -> Result<Granted, Failure> {
        let Some(remote) = &self.remote else {
            let mut call = self.here(call)?;
            if is_rejoin_only {
                let whole = call.request.clone();
                Arc::make_mut(&mut call.request)
                    .selectors
                    .retain(|selector| whole.is_rejoin(selector));
            }
            return self.replicas.allocate(&call).await;
        };
        if call.is_dry_run {
            return Err(Failure::Unavailable("a dry run is not forwarded".into()));
        }
        let _admitted =
            call.wait_until.is_none().then(|| self.replicas.engine.admit()).transpose()?;
        remote.allocate(&call, is_rejoin_only, &self.replicas.engine.settings, is_unsure).await
    }

    pub async fn release(&self, call: Call) -> Result<Release, Failure> {
        match self.remote.as_ref().filter(|_| !call.is_dry_run) {
            Some(remote) => {
                let _admitted = self.replicas.engine.admit()?;
                remote.release(&call, &self.replicas.engine.settings).await
            }
            None => self.replicas.release(&self.here(call)?).await,
        }
    }

    /// `None` from a cluster that has no lookup.
    pub async fn look_up(&self, call: Call) -> Result<Option<LookedUp>, Failure> {
        let found = match &self.remote {
            Some(remote) => remote.look_up(&call, &self.replicas.engine.settings).await?,
            None => Some(self.replicas.look_up(&self.here(call)?).await?),
        };
        Ok(found.map(|found| LookedUp { cluster: Some(self.policy.cluster().clone()), ..found }))
    }

    /// `None` from a cluster that cannot say.
    pub async fn room(&self, call: Call) -> Result<Option<u32>, Failure> {
        match &self.remote {
            Some(remote) => remote.room(&call, &self.replicas.engine.settings).await,
            None => self.replicas.engine.room(&self.here(call)?).await.map(Some),
        }
    }

    pub async fn search(&self, call: Call, paging: &Paging) -> Result<SearchResponse, Failure> {
        match &self.remote {
            Some(remote) => remote.search(&call, paging, &self.replicas.engine.settings).await,
            None => self.replicas.engine.search(&self.here(call)?, paging).await,
        }
    }

    fn here(&self, call: Call) -> Result<Call, Failure> {
        let namespace = self.policy.connection.namespace.clone();
        self.replicas.engine.check_served(&namespace)?;
        Ok(Call {
            request: Arc::new(Request { namespace, ..Request::clone(&call.request) }),
            ..call
        })
    }
}
