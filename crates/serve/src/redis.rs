//! How to reach Redis, and how to listen to its channel.

use std::{fs, path::PathBuf, time::Duration};

use clap::Args;
use futures_util::StreamExt;
use redis::{Client, IntoConnectionInfo, RedisResult, TlsCertificates};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

const PING_EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args, Clone, Default)]
pub struct RedisFlags {
    /// redis://[[user]:password@]host[:port][/database], or rediss:// for TLS
    #[arg(long)]
    redis_url: Option<String>,

    /// The password, when it is not in the URL
    #[arg(long)]
    redis_password: Option<String>,

    /// A PEM file of the CAs that rediss:// trusts [default: the system's]
    #[arg(long)]
    redis_ca_file: Option<PathBuf>,
}

/// No variant repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--redis-url: {0}")]
    Url(#[from] redis::RedisError),
    #[error("--redis-ca-file: {0}")]
    CaFile(#[from] std::io::Error),
}

impl RedisFlags {
    pub fn client(&self) -> Result<Option<Client>, Error> {
        let Some(url) = &self.redis_url else { return Ok(None) };
        let mut info = url.trim().into_connection_info()?;
        if let Some(password) = &self.redis_password {
            let settings = info.redis_settings().clone().set_password(password);
            info = info.set_redis_settings(settings);
        }
        info = info.set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
        Ok(Some(match &self.redis_ca_file {
            Some(file) => {
                let root_cert = Some(fs::read(file)?);
                Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })?
            }
            None => Client::open(info)?,
        }))
    }
}

/// Where allocators tell the autoscaler of the requests that wait or miss, as JSON. Channels ignore the
/// database number, so it is part of the name.
pub fn demand_channel(client: &Client) -> String {
    format!("muster:v1:demand:{}", client.get_connection_info().redis_settings().db())
}

/// Listens to that for good, and tells `is_up` whenever it starts or stops hearing.
pub fn subscribe<T: DeserializeOwned + Send + 'static>(
    client: Client,
    is_up: impl Fn(bool) + Send + Sync + 'static,
) -> mpsc::Receiver<T> {
    let (messages, received) = mpsc::channel(64);
    tokio::spawn(async move {
        let (channel, mut has_warned) = (demand_channel(&client), false);
        loop {
            let subscribed = || {
                is_up(true);
                has_warned = false;
            };
            let why = listen(&client, &channel, &messages, subscribed).await;
            if !has_warned {
                let why = why.unwrap_or_else(|error| error.to_string());
                tracing::warn!(channel, why, "cannot listen to Redis");
            }
            has_warned = true;
            is_up(false);
            sleep(PING_EVERY / 2).await;
        }
    });
    received
}

/// Passes messages on until the connection is lost, and says how it was.
async fn listen<T: DeserializeOwned>(
    client: &Client,
    channel: &str,
    to: &mpsc::Sender<T>,
    subscribed: impl FnOnce(),
) -> RedisResult<String> {
    let connect = async {
        let mut pubsub = client.get_async_pubsub().await?;
        pubsub.subscribe(channel).await.map(|()| pubsub.split())
    };
    let Ok(connected) = timeout(TIMEOUT, connect).await else { return Ok("timed out".into()) };
    let (mut sink, mut messages) = connected?;
    subscribed();
    loop {
        match timeout(PING_EVERY, messages.next()).await {
            Ok(Some(message)) => match serde_json::from_slice(message.get_payload_bytes()) {
                Ok(message) => drop(to.send(message).await),
                Err(error) => tracing::warn!(channel, %error, "ignoring an unreadable message"),
            },
            Ok(None) => return Ok("the connection closed".into()),
            Err(_) => match timeout(TIMEOUT, sink.ping::<redis::Value>()).await {
                Ok(pong) => drop(pong?),
                Err(_) => return Ok("timed out".into()),
            },
        }
    }
}
