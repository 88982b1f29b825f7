//! For `#[serde(with)]`: a server with only what a caller is told of it.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Meta, Server};

pub fn serialize<S: Serializer>(server: &Arc<Server>, serializer: S) -> Result<S::Ok, S::Error> {
    let Meta { namespace, name, uid, labels, annotations, .. } = &server.meta;
    (namespace, name, uid, labels, annotations, &server.status).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Server>, D::Error> {
    let (namespace, name, uid, labels, annotations, status) =
        Deserialize::deserialize(deserializer)?;
    let meta = Meta { namespace, name, uid, labels, annotations, ..Meta::default() };
    Ok(Arc::new(Server { meta, status, ..Server::default() }))
}
