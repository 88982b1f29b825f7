//! `grpc.health.v1`, which says what `/ready` says.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::sleep;
use tonic::{Request, Response, Status};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus, health_server,
};

use crate::service::Allocator;

pub(super) struct Health(pub Arc<Allocator>);

fn status(allocator: &Allocator, service: &str) -> ServingStatus {
    match service {
        "" | "allocation.AllocationService" if allocator.ready().is_ok() => ServingStatus::Serving,
        "" | "allocation.AllocationService" => ServingStatus::NotServing,
        _ => ServingStatus::ServiceUnknown,
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    type WatchStream = stream::BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match status(&self.0, &request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("unknown service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    /// Ends at shutdown, or it would hold its connection open for ever.
    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.0.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, async |(allocator, service, told)| {
            loop {
                let now = status(&allocator, &service);
                if told != Some(now) {
                    return Some((
                        Ok(HealthCheckResponse { status: now.into() }),
                        (allocator, service, Some(now)),
                    ));
                }
                allocator.closed.run_until_cancelled(sleep(Duration::from_millis(200))).await?;
            }
        });
        Ok(Response::new(changes.boxed()))
    }
}
