//! How to reach Redis, and the one channel that both services use.

use std::{fs, path::PathBuf};

use clap::Args;
use redis::{Client, IntoConnectionInfo, TlsCertificates};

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

/// Where allocators publish their waiting requests. Channels ignore the database number, so it is
/// part of the name.
pub fn demand_channel(client: &Client) -> String {
    format!("muster:v1:demand:{}", client.get_connection_info().redis_settings().db())
}
