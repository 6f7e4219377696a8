//! An HTTP CONNECT proxy that tunnels to one loopback port, whatever host it is asked for.

use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;

use super::net::Listener;

pub struct Proxy {
    listener: Listener,
    tunnels: Arc<Mutex<Vec<Tunnel>>>,
}

#[derive(Clone, Debug)]
pub struct Tunnel {
    /// The `host:port` that was asked for.
    pub target: String,
    pub authorization: Option<String>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let tunnels = Arc::<Mutex<Vec<Tunnel>>>::default();
        let record = tunnels.clone();
        let listener = Listener::start(move |stream| {
            let record = record.clone();
            async move {
                let _ = tunnel(stream, port, &record).await;
            }
        });
        Self { listener, tunnels }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.listener.port)
    }

    pub fn tunnels(&self) -> Vec<Tunnel> {
        self.tunnels.lock().clone()
    }

    pub fn targets(&self) -> Vec<String> {
        self.tunnels().into_iter().map(|tunnel| tunnel.target).collect()
    }
}

async fn tunnel(client: TcpStream, port: u16, record: &Mutex<Vec<Tunnel>>) -> Result<()> {
    let mut lines = BufReader::new(client).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    let (target, _) = request
        .strip_prefix("CONNECT ")
        .and_then(|rest| rest.split_once(' '))
        .context("not CONNECT")?;
    let mut authorization = None;
    while let Some((name, value)) = lines.next_line().await?.unwrap_or_default().split_once(':') {
        if name.eq_ignore_ascii_case("proxy-authorization") {
            authorization = Some(value.trim().to_owned());
        }
    }
    record.lock().push(Tunnel { target: target.into(), authorization });
    let (mut client, mut server) =
        (lines.into_inner(), TcpStream::connect(("127.0.0.1", port)).await?);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
