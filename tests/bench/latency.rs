//! A TCP relay that adds a round-trip time, handshakes included.

use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use crate::support::net::Listener;

pub struct Link(Listener);

impl Link {
    pub fn to(port: u16, round_trip: Duration) -> Self {
        Self(Listener::start(move |client| async move {
            sleep(round_trip).await;
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)).await else { return };
            server.set_nodelay(true).ok();
            let ((from_client, to_client), (from_server, to_server)) =
                (client.into_split(), server.into_split());
            tokio::join!(
                carry(from_client, to_server, round_trip / 2),
                carry(from_server, to_client, round_trip / 2)
            );
        }))
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.0.port)
    }
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut in_transit) = mpsc::unbounded_channel();
    let receive = async move {
        let mut buffer = BytesMut::with_capacity(1 << 16);
        while from.read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
            sender.send((Instant::now() + delay, buffer.split())).ok();
            buffer.reserve(1 << 14);
        }
    };
    let deliver = async move {
        while let Some((due, bytes)) = in_transit.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            if to.write_all(&bytes).await.is_err() {
                return;
            }
        }
    };
    tokio::join!(receive, deliver);
}
