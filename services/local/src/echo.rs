//! The built-in game. It sends back whatever it is sent, and ends its match on `EXIT`.

use std::{env, error::Error, future::pending, io, time::Duration};

use futures_util::stream;
use muster_wire::sdk::{Empty, sdk_client::SdkClient};
use tokio::{
    net::{TcpListener, UdpSocket},
    time::sleep,
};

pub async fn play() -> Result<(), Box<dyn Error>> {
    let sdk_port =
        env::var("AGONES_SDK_GRPC_PORT").map_err(|_| "this game is for `muster local` to run")?;
    let mut sdk =
        SdkClient::new(muster_serve::grpc::channel(&format!("127.0.0.1:{sdk_port}"), None)?);
    let mut socket = None;
    if let (Ok(host), Ok(port)) = (env::var("MUSTER_BIND"), env::var("MUSTER_PORT")) {
        let address = (host, port.parse()?);
        socket = Some(UdpSocket::bind(&address).await?);
        // For templates whose port is TCP. If it is not, the TCP port may well be another's.
        if let Ok(listener) = TcpListener::bind(&address).await {
            tokio::spawn(echo_streams(listener));
        }
    }
    sdk.ready(Empty {}).await?;
    let pings = stream::unfold((), async |()| {
        sleep(Duration::from_millis(500)).await;
        Some((Empty {}, ()))
    });
    tokio::select! {
        // This ends only when muster has.
        ended = sdk.health(pings) => drop(ended?),
        ended = echo_packets(socket) => ended?,
    }
    Ok(())
}

async fn echo_packets(socket: Option<UdpSocket>) -> io::Result<()> {
    let Some(socket) = socket else { return pending().await };
    let mut buffer = vec![0; 65_536];
    loop {
        let (size, player) = socket.recv_from(&mut buffer).await?;
        let _ = socket.send_to(&buffer[..size], player).await;
        if buffer[..size].trim_ascii() == b"EXIT" {
            return Ok(());
        }
    }
}

async fn echo_streams(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        let (mut from, mut to) = stream.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await });
    }
}
