//! The SDK over gRPC.

use std::sync::Arc;

use axum::Router;
use futures_util::{StreamExt, stream::BoxStream};
use muster_model::State;
use muster_wire::sdk::{self, Empty, beta};
use tonic::{Request, Response, Status, Streaming};

use super::Sidecar;

type Reply<T = Empty> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Grpc(Arc<Sidecar>);

pub(super) fn routes(sidecar: &Arc<Sidecar>) -> Router {
    let grpc = Grpc(sidecar.clone());
    Router::new()
        .route_service(
            "/agones.dev.sdk.SDK/{method}",
            sdk::sdk_server::SdkServer::new(grpc.clone()),
        )
        .route_service("/agones.dev.sdk.beta.SDK/{method}", beta::sdk_server::SdkServer::new(grpc))
}

fn done((): ()) -> Response<Empty> {
    Response::new(Empty {})
}

impl Grpc {
    fn enter(&self, state: State) -> Reply {
        self.0.set_state(state);
        Ok(done(()))
    }
}

#[tonic::async_trait]
impl sdk::sdk_server::Sdk for Grpc {
    type WatchGameServerStream = BoxStream<'static, Result<sdk::GameServer, Status>>;

    async fn ready(&self, _: Request<Empty>) -> Reply {
        self.enter(State::Ready)
    }

    async fn allocate(&self, _: Request<Empty>) -> Reply {
        self.enter(State::Allocated)
    }

    async fn shutdown(&self, _: Request<Empty>) -> Reply {
        self.enter(State::Shutdown)
    }

    async fn reserve(&self, request: Request<sdk::Duration>) -> Reply {
        self.0.reserve(request.get_ref().seconds).map(done)
    }

    async fn health(&self, mut pings: Request<Streaming<Empty>>) -> Reply {
        while pings.get_mut().message().await?.is_some() {
            self.0.health();
        }
        Ok(done(()))
    }

    async fn get_game_server(&self, _: Request<Empty>) -> Reply<sdk::GameServer> {
        Ok(Response::new(self.0.describe()))
    }

    async fn watch_game_server(&self, _: Request<Empty>) -> Reply<Self::WatchGameServerStream> {
        Ok(Response::new(self.0.changes().map(Ok).boxed()))
    }

    async fn set_label(&self, request: Request<sdk::KeyValue>) -> Reply {
        self.0.set_label(request.into_inner()).map(done)
    }

    async fn set_annotation(&self, request: Request<sdk::KeyValue>) -> Reply {
        self.0.set_annotation(request.into_inner()).map(done)
    }
}

#[tonic::async_trait]
impl beta::sdk_server::Sdk for Grpc {
    async fn get_counter(&self, request: Request<beta::Named>) -> Reply<beta::Counter> {
        self.0.counter(&request.get_ref().name).map(Response::new)
    }

    async fn update_counter(
        &self,
        request: Request<beta::UpdateCounterRequest>,
    ) -> Reply<beta::Counter> {
        self.0
            .update_counter(request.into_inner().counter_update_request.unwrap_or_default())
            .map(Response::new)
    }

    async fn get_list(&self, request: Request<beta::Named>) -> Reply<beta::List> {
        self.0.list(&request.get_ref().name).map(Response::new)
    }

    async fn update_list(&self, request: Request<beta::UpdateListRequest>) -> Reply<beta::List> {
        let beta::UpdateListRequest { list, update_mask } = request.into_inner();
        let (list, mut fields) = (list.unwrap_or_default(), update_mask.unwrap_or_default().paths);
        // The Node.js SDK sends an empty mask, which by Google's API rules means the fields that are set.
        if fields.is_empty() {
            let set = [("capacity", list.capacity != 0), ("values", !list.values.is_empty())];
            fields.extend(set.iter().filter(|(_, set)| *set).map(|(field, _)| field.to_string()));
        }
        self.0.update_list(list, &fields).map(Response::new)
    }

    async fn add_list_value(&self, request: Request<beta::ListValue>) -> Reply<beta::List> {
        self.0.add_value(request.into_inner()).map(Response::new)
    }

    async fn remove_list_value(&self, request: Request<beta::ListValue>) -> Reply<beta::List> {
        self.0.remove_value(request.into_inner()).map(Response::new)
    }
}
